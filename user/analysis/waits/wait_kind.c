#include "analysis/waits/wait_kind.h"

#include "analysis/stacks/places.h"

static const char *function_of(const struct dictionary *dictionary, uint32_t stack)
{
	return dictionary_string(dictionary, dictionary_top(dictionary, stack)->function);
}

/* An interpreter uses a condition variable for its GIL alone, so stripped ones are told too. */
enum wait_kind wait_kind_of(struct marker *marker, uint32_t stack)
{
	const struct dictionary *dictionary = marker->dictionary;
	uint32_t entry = place_libc_entry(dictionary, stack),
		 caller = dictionary_caller(dictionary, entry);
	uint64_t marks = marker_of_stack(marker, stack);

	if ((strstr(function_of(dictionary, entry), "pthread_cond_") ||
	     strstr(function_of(dictionary, entry), "pthread_mutex_")) &&
	    (dictionary_top(dictionary, caller)->kind == FRAME_INTERPRETER ||
	     rules_top_has(dictionary, caller, MARK_TAKES_GIL)))
		return KIND_GIL;
	if (marks & MARK_IDLES)
		return KIND_IDLE;
	if (marks & MARK_CONTENDS)
		return KIND_CONTENTION;
	if (rules_top_has(dictionary, stack, MARK_THREAD_POOL) ||
	    rules_top_has(dictionary, caller, MARK_THREAD_POOL))
		return KIND_IDLE;
	return KIND_UNKNOWN;
}

const char *wait_kind_name(enum wait_kind kind)
{
	return (const char *[WAIT_KINDS]){ "", "contention", "gil", "idle" }[kind];
}

/* A helper that has called the program's own code is at work. */
bool stack_waits_for_others(const struct dictionary *dictionary, uint32_t stack)
{
	for (; stack && !place_is_own_python(dictionary, dictionary->stacks.items[stack].frame);
	     stack = dictionary_caller(dictionary, stack)) {
		if (rules_top_has(dictionary, stack, MARK_JOINS))
			return true;
	}
	return false;
}

bool stack_is_spinning(const struct dictionary *dictionary, uint32_t stack)
{
	bool is_in_kernel = dictionary_top(dictionary, stack)->kind == FRAME_KERNEL,
	     has_paused = false;

	while (dictionary_top(dictionary, stack)->kind == FRAME_KERNEL)
		stack = dictionary_caller(dictionary, stack);
	for (; rules_top_has(dictionary, stack, MARK_PAUSE); has_paused = true)
		stack = dictionary_caller(dictionary, stack);
	if (is_in_kernel && !has_paused)
		return false;
	return rules_top_has(dictionary, stack, MARK_SPINS) ||
	       (rules_top_has(dictionary, stack, MARK_THREAD_POOL) &&
		!rules_top_has(dictionary, stack, MARK_SHARES_WORK));
}
