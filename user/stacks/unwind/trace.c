#include "stacks/unwind/trace.h"

#include "capture/format.h"

/* Room is left for a gap and for the kernel's frames. */
#define MAX_FRAMES (CAPTURE_MAX_STACK_DEPTH - STACK_KERNEL_FRAMES - 1)

struct merge {
	struct code_library *library;
	const struct python_frame *next;
	const struct python_frame *end;
	id_vec frames; /* innermost first */
	enum unwind_result result;
};

/* Adds the frames that one call of the interpreter's loop is running. */
static void add_python_group(struct merge *merge)
{
	for (bool is_over = false; !is_over && merge->next < merge->end;
	     is_over = merge->next++->is_entry) {
		uint32_t frame = python_codes_frame(&merge->library->python_codes,
						    merge->library->dictionary, merge->next);

		if (frame)
			vec_push(&merge->frames, frame);
		else if (merge->next->code)
			merge->result = UNWIND_BROKEN;
	}
}

/*
 * Each call of the loop has one group of Python frames, but for a call that is just beginning or
 * ending, which can only be the innermost. Any other surplus is a greenlet's, and is outermost.
 */
static bool innermost_loop_is_empty(const struct merge *merge, const struct trace *trace)
{
	size_t loops = 0, groups = 0;

	for (size_t i = 0; i < trace->depth; i++)
		loops += trace->points[i]->is_python_loop;
	for (const struct python_frame *frame = merge->next; frame < merge->end; frame++)
		groups += frame->is_entry;
	return merge->result == UNWIND_COMPLETE && loops == groups + 1;
}

static void add_frames(struct merge *merge, const struct trace *trace)
{
	const struct dictionary *dictionary = merge->library->dictionary;
	bool skips_loop = innermost_loop_is_empty(merge, trace);

	for (size_t i = 0; i < trace->depth; i++) {
		const struct code_point *point = trace->points[i];

		if (point->is_python_loop && !skips_loop)
			add_python_group(merge);
		skips_loop &= !point->is_python_loop;
		for (uint32_t id = point->inlined; id; id = dictionary_caller(dictionary, id))
			vec_push(&merge->frames, dictionary->stacks.items[id].frame);
		vec_push(&merge->frames, point->frame);
	}
	/* Where the native stack breaks off, Python's still says who called. */
	if (merge->next < merge->end && merge->result == UNWIND_COMPLETE)
		merge->result = UNWIND_BROKEN;
	while (merge->next < merge->end)
		add_python_group(merge);
}

uint32_t trace_to_stack(struct code_library *library, const struct trace *trace,
			const struct stack_event *event)
{
	struct merge merge = { .library = library,
			       .next = stack_event_python_frames(event),
			       .end = stack_event_python_frames(event) + event->python_depth,
			       .result = MAX(trace->result, event->python_result) };
	uint32_t stack = 0;

	add_frames(&merge, trace);
	if (merge.frames.count > MAX_FRAMES) {
		merge.frames.count = MAX_FRAMES;
		merge.result = UNWIND_TRUNCATED;
	}
	if (merge.result != UNWIND_COMPLETE)
		stack = dictionary_add_gap(library->dictionary, merge.result == UNWIND_TRUNCATED
									? FRAME_TRUNCATED
									: FRAME_INCOMPLETE);
	while (merge.frames.count)
		stack = dictionary_add_stack(library->dictionary, stack,
					     merge.frames.items[--merge.frames.count]);
	vec_free(&merge.frames);
	return stack;
}
