#include "analysis/stacks/places.h"

#include "runtimes/rules.h"

bool place_is_own_python(const struct dictionary *dictionary, uint32_t frame)
{
	return dictionary->frames.items[frame].kind == FRAME_PYTHON &&
	       !rules_frame_marks(dictionary, frame, MARK_LIBRARY_SCRIPT);
}

uint32_t place_python_line(const struct dictionary *dictionary, uint32_t stack)
{
	uint32_t innermost = 0;

	for (; stack; stack = dictionary_caller(dictionary, stack)) {
		if (place_is_own_python(dictionary, dictionary->stacks.items[stack].frame))
			return stack;
		if (!innermost && dictionary_top(dictionary, stack)->kind == FRAME_PYTHON)
			innermost = stack;
	}
	return innermost;
}

uint32_t place_past_allocator(const struct dictionary *dictionary, uint32_t stack)
{
	while (dictionary_caller(dictionary, stack) &&
	       rules_top_has(dictionary, stack, MARK_ALLOCATOR_WRAPPER))
		stack = dictionary_caller(dictionary, stack);
	return stack;
}

static bool is_in_libc(const struct dictionary *dictionary, uint32_t stack)
{
	return rules_top_has(dictionary, stack, MARK_C_LIBRARY);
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

uint32_t place_block_name(const struct dictionary *dictionary, uint32_t stack)
{
	const struct frame *top = dictionary_top(dictionary, stack);

	return strcmp(dictionary_string(dictionary, top->module), CUSTOM_BLOCK_MODULE) == 0
		       ? top->function
		       : 0;
}

uint32_t place_frame(const struct dictionary *dictionary, uint32_t stack)
{
	uint32_t calls =
		place_block_name(dictionary, stack) ? dictionary_caller(dictionary, stack) : stack;
	uint32_t place =
		place_python_line(dictionary, calls)
			?: place_past_allocator(dictionary, place_past_libc(dictionary, calls));

	return dictionary_top(dictionary, place)->kind == FRAME_GAP
		       ? 0
		       : dictionary->stacks.items[place].frame;
}

struct frame place_line_of(const struct dictionary *dictionary, uint32_t frame)
{
	struct frame place = dictionary->frames.items[frame];

	if (place.kind == FRAME_PYTHON)
		place.function = 0;
	return place;
}
