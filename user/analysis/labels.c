#include "analysis/labels.h"

#include <ctype.h>

#include "analysis/stacks/places.h"

char *label_frame(const struct profile *profile, const struct frame *frame, bool with_native_line)
{
	const char *function = profile_string(profile, frame->function);

	if (frame->kind == FRAME_PYTHON)
		return string_printf(frame->line ? "%s (%s:%u)" : "%s (%s)", function,
				     profile_string(profile, frame->module), frame->line);
	if (with_native_line && frame->line)
		return string_printf("%s (%s:%u)", function,
				     lbasename(profile_string(profile, frame->file)), frame->line);
	return xstrdup(function);
}

char *label_line(const struct profile *profile, uint32_t frame)
{
	return frame ? label_frame(profile, &profile->dictionary.frames.items[frame], true)
		     : xstrdup("(no line)");
}

char *label_top(const struct profile *profile, uint32_t stack)
{
	return label_frame(profile, dictionary_top(&profile->dictionary, stack), true);
}

static char *with_caller(const struct profile *profile, const char *first, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t caller = dictionary_caller(dictionary, stack);
	scoped(memory) char *second =
		label_top(profile, place_python_line(dictionary, caller) ?: caller);

	return concat(first, caller ? " < " : "", second, NULL);
}

char *label_site(const struct profile *profile, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t name = operators_outermost(&profile->operators, dictionary, stack);
	uint32_t inner = place_past_allocator(dictionary, stack);
	scoped(memory) char *first =
		name ? xstrdup(profile_string(profile, name)) : label_top(profile, inner);

	return with_caller(profile, first, inner);
}

char *label_wait(const struct profile *profile, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	uint32_t entry = place_libc_entry(dictionary, stack);
	scoped(memory) char *first = label_frame(profile, dictionary_top(dictionary, entry), false);

	return with_caller(profile, first, entry);
}

/* Those that only convert or fetch a tensor are not probed, so it goes by the frames' library. */
char *label_gpu_wait(const struct profile *profile, uint32_t stack)
{
	const struct dictionary *dictionary = &profile->dictionary;
	scoped(memory) char *first = NULL;
	uint32_t called = stack;

	if (!stack)
		return xstrdup(FRAME_UNKNOWN);
	for (uint32_t at = stack; at && dictionary_top(dictionary, at)->kind != FRAME_PYTHON;
	     at = dictionary_caller(dictionary, at)) {
		if (rules_top_has(dictionary, at, MARK_OPERATOR_LIBRARY))
			called = at;
	}
	first = label_frame(profile, dictionary_top(dictionary, called), false);
	return with_caller(profile, first, called);
}

char *label_pool(const struct profile *profile, enum pool_kind kind)
{
	enum status status = profile_source(profile, pool_source(kind))->status;
	char *name = kind == POOL_RESIDENT
			     ? xstrdup("resident memory")
			     : string_printf(status == STATUS_EXACT ? "%s" : "%s (%s)",
					     pool_name(kind), status_name(status));

	*name = (char)toupper(*name);
	return name;
}

char *label_task(const struct profile *profile, const struct process_summary *process,
		 uint32_t name)
{
	scoped(memory) char *rank = string_printf("rank %u ", process->rank - 1);
	bool has_host = profile->origins.count > 1;

	return concat(has_host ? profile_string(profile, process->host) : "", has_host ? " " : "",
		      process->rank ? rank : "", profile_string(profile, name), NULL);
}

char *label_process(const struct profile *profile, const struct process_summary *process)
{
	scoped(memory) char *name = label_task(profile, process, process->name);

	return string_printf("%s (pid %u)", name, process->pid);
}
