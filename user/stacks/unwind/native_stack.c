#include "stacks/unwind/native_stack.h"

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
static bool innermost_loop_is_empty(const struct merge *merge, const struct native_stack *native)
{
	size_t loops = 0, groups = 0;

	for (size_t i = 0; i < native->depth; i++)
		loops += native->pcs[i]->is_python_loop;
	for (const struct python_frame *frame = merge->next; frame < merge->end; frame++)
		groups += frame->is_entry;
	return merge->result == UNWIND_COMPLETE && loops == groups + 1;
}

static void add_frames(struct merge *merge, const struct native_stack *native)
{
	const struct dictionary *dictionary = merge->library->dictionary;
	bool skips_loop = innermost_loop_is_empty(merge, native);

	for (size_t i = 0; i < native->depth; i++) {
		const struct pc_info *info = native->pcs[i];

		if (info->is_python_loop && !skips_loop)
			add_python_group(merge);
		skips_loop &= !info->is_python_loop;
		for (uint32_t id = info->inlined; id; id = dictionary_caller(dictionary, id))
			vec_push(&merge->frames, dictionary->stacks.items[id].frame);
		vec_push(&merge->frames, info->frame);
	}
	/* Where the native stack breaks off, Python's still says who called. */
	if (merge->next < merge->end && merge->result == UNWIND_COMPLETE)
		merge->result = UNWIND_BROKEN;
	while (merge->next < merge->end)
		add_python_group(merge);
}

uint32_t native_stack_intern(struct code_library *library, const struct native_stack *native,
			     const struct stack_event *event)
{
	struct merge merge = { .library = library,
			       .next = stack_event_python_frames(event),
			       .end = stack_event_python_frames(event) + event->python_depth,
			       .result = MAX(native->result, event->python_result) };
	uint32_t stack = 0;

	add_frames(&merge, native);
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
