#include "analysis/stacks/places.h"

bool place_is_own_python(const struct dictionary *dictionary, const struct frame *frame)
{
	const char *file = dictionary_string(dictionary, frame->file);

	return frame->kind == FRAME_PYTHON && !starts_with(file, "<frozen") &&
	       !strstr(file, "-packages/") && !strstr(file, "/lib/python3") &&
	       !strstr(file, "/lib64/python3");
}

uint32_t place_python_line(const struct dictionary *dictionary, uint32_t stack)
{
	uint32_t innermost = 0;

	for (; stack; stack = dictionary_caller(dictionary, stack)) {
		if (place_is_own_python(dictionary, dictionary_top(dictionary, stack)))
			return stack;
		if (!innermost && dictionary_top(dictionary, stack)->kind == FRAME_PYTHON)
			innermost = stack;
	}
	return innermost;
}

static bool is_allocator(const char *function)
{
	static const char *const prefixes[] = {
		"operator new",	       "c10::",		  "at::detail::", "at::empty",
		"at::native::empty",   "at::_ops::empty", "std::",	  "__gnu_cxx::",
		"ggml_aligned_malloc", "alloc::",	  "__rust_",	  "__rdl_",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (starts_with(function, prefixes[i]))
			return true;
	}
	return false;
}

uint32_t place_past_allocator(const struct dictionary *dictionary, uint32_t stack)
{
	while (dictionary_caller(dictionary, stack) &&
	       is_allocator(
		       dictionary_string(dictionary, dictionary_top(dictionary, stack)->function)))
		stack = dictionary_caller(dictionary, stack);
	return stack;
}

static bool is_in_libc(const struct dictionary *dictionary, uint32_t stack)
{
	const char *module =
		dictionary_string(dictionary, dictionary_top(dictionary, stack)->module);

	return starts_with(module, "libc.so") || starts_with(module, "libpthread") ||
	       starts_with(module, "ld-musl");
}

uint32_t place_libc_entry(const struct dictionary *dictionary, uint32_t stack)
{
	while (is_in_libc(dictionary, stack) &&
	       is_in_libc(dictionary, dictionary_caller(dictionary, stack)))
		stack = dictionary_caller(dictionary, stack);
	return stack;
}

uint32_t place_past_libc(const struct dictionary *dictionary, uint32_t stack)
{
	uint32_t place = stack;

	while (is_in_libc(dictionary, place) ||
	       dictionary_top(dictionary, place)->kind == FRAME_KERNEL)
		place = dictionary_caller(dictionary, place);
	return place ?: stack;
}
