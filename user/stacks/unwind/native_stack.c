#include "stacks/unwind/native_stack.h"

#include "capture/format.h"

/* Room is left for a gap and for the kernel's frames. */
#define MAX_FRAMES (CAPTURE_MAX_STACK_DEPTH - STACK_KERNEL_FRAMES - 1)

struct stack_merge {
	const struct space *space;
	const struct script_frame *next;
	const struct script_frame *end;
	id_vec frames; /* innermost first */
	enum unwind_result result;
};

/* Adds the frames that one call of the interpreter's loop is running. */
static void add_script_group(struct stack_merge *merge)
{
	struct code_library *library = merge->space->library;

	while (merge->next < merge->end) {
		const struct script_frame *script = merge->next++;
		uint32_t frame =
			interpreters_name_frame(&library->interpreters, merge->space->interpreter,
						library->dictionary, script);

		if (frame)
			vec_push(&merge->frames, frame);
		else if (script->code)
			merge->result = UNWIND_BROKEN;
		if (script->is_entry)
			return;
	}
}

/*
 * Each call of the loop has one group of script frames, but for a call that is just beginning or
 * ending, which can only be the innermost. Any other surplus is a greenlet's, and is outermost.
 */
static bool innermost_loop_is_empty(const struct stack_merge *merge,
				    const struct native_stack *native)
{
	size_t loops = 0, groups = 0;

	for (size_t i = 0; i < native->depth; i++)
		loops += native->pcs[i]->is_eval_loop;
	for (const struct script_frame *frame = merge->next; frame < merge->end; frame++)
		groups += frame->is_entry;
	return merge->result == UNWIND_COMPLETE && loops == groups + 1;
}

/* A kernel's caller is the script's next frame. */
static uint32_t name_kernel(const struct stack_merge *merge, uint32_t kernel)
{
	const struct space *space = merge->space;
	struct code_library *library = space->library;
	uint32_t caller =
		merge->next < merge->end
			? interpreters_name_frame(&library->interpreters, space->interpreter,
						  library->dictionary, merge->next)
			: 0;

	return fused_kernels_name(&library->fused_kernels, library->dictionary, space->pid, kernel,
				  caller);
}

static void add_frames(struct stack_merge *merge, const struct native_stack *native)
{
	const struct dictionary *dictionary = merge->space->library->dictionary;
	bool skips_loop = innermost_loop_is_empty(merge, native);

	for (size_t i = 0; i < native->depth; i++) {
		const struct pc_info *info = native->pcs[i];

		if (info->is_eval_loop && skips_loop)
			skips_loop = false;
		else if (info->is_eval_loop)
			add_script_group(merge);
		for (uint32_t id = info->inlined; id; id = dictionary_caller(dictionary, id))
			vec_push(&merge->frames, dictionary->stacks.items[id].frame);
		vec_push(&merge->frames,
			 info->is_unnamed_kernel ? name_kernel(merge, info->frame) : info->frame);
	}
	/* Where the native stack breaks off, the script's still says who called. */
	if (merge->next < merge->end && merge->result == UNWIND_COMPLETE)
		merge->result = UNWIND_BROKEN;
	while (merge->next < merge->end)
		add_script_group(merge);
}

uint32_t native_stack_intern(const struct space *space, const struct native_stack *native,
			     const struct stack_event *event)
{
	struct stack_merge merge = { .space = space,
				     .next = stack_event_script_frames(event),
				     .end = stack_event_script_frames(event) + event->script_depth,
				     .result = MAX(native->result, event->script_result) };
	struct dictionary *dictionary = space->library->dictionary;
	uint32_t stack = 0;

	add_frames(&merge, native);
	if (merge.frames.count > MAX_FRAMES) {
		merge.frames.count = MAX_FRAMES;
		merge.result = UNWIND_TRUNCATED;
	}
	if (merge.result != UNWIND_COMPLETE)
		stack = dictionary_add_gap(dictionary, merge.result == UNWIND_TRUNCATED
							       ? FRAME_TRUNCATED
							       : FRAME_INCOMPLETE);
	while (merge.frames.count)
		stack = dictionary_add_stack(dictionary, stack,
					     merge.frames.items[--merge.frames.count]);
	vec_free(&merge.frames);
	return stack;
}
