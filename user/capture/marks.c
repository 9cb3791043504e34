#include "capture/marks.h"

#include <fnmatch.h>

#define IS_KNOWN (1U << 31)

const struct mark_rule phase_rules[] = {
	{ "_find_and_load", "*importlib*", PHASE_LOADING },
	{ "dlopen", NULL, PHASE_LOADING },
	{ "_dl_start_user", NULL, PHASE_LOADING },
	{ "Py_FinalizeEx", NULL, PHASE_ENDING },
	{ "exit", NULL, PHASE_ENDING },
	{},
};

static bool matches(const char *glob, const char *text)
{
	return !glob || fnmatch(glob, text, 0) == 0;
}

static uint32_t marks_of_frame(const struct marker *marker, const struct frame *frame)
{
	const struct dictionary *dictionary = marker->dictionary;
	uint32_t marks = IS_KNOWN;

	/* A Python function can have any name, and is told by its file. */
	for (const struct mark_rule *rule = marker->rules; rule->mark; rule++) {
		if (!rule->file == (frame->kind != FRAME_PYTHON) &&
		    matches(rule->function, dictionary_string(dictionary, frame->function)) &&
		    matches(rule->file, dictionary_string(dictionary, frame->file)))
			marks |= rule->mark;
	}
	return marks;
}

static uint64_t add_frame(void *context, uint64_t marks, uint32_t frame)
{
	struct marker *marker = context;
	uint32_t *known;

	while (marker->by_frame.count <= frame)
		vec_push(&marker->by_frame, 0);
	known = &marker->by_frame.items[frame];
	*known = *known ?: marks_of_frame(marker, &marker->dictionary->frames.items[frame]);
	return marks | (*known & ~IS_KNOWN);
}

uint32_t marker_of_stack(struct marker *marker, uint32_t stack)
{
	return stack_memo_get(&marker->by_stack, marker->dictionary, stack, add_frame, marker);
}

void marker_cleanup(struct marker *marker)
{
	vec_free(&marker->by_frame);
	stack_memo_cleanup(&marker->by_stack);
}
