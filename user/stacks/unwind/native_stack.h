/* A user stack as unwinding finds it, and its merging with an interpreter's script frames. */
#pragma once

#include "stacks/unwind/space.h"

struct native_stack {
	const struct pc_info *pcs[UNWIND_MAX_FRAMES]; /* innermost first */
	size_t depth;
	size_t trusted_depth; /* up to the first frame whose rule was inferred, or 0 for all */
	enum unwind_result result;
};

static inline const struct script_frame *stack_event_script_frames(const struct stack_event *event)
{
	return (const struct script_frame *)&event->data[event->kernel_depth];
}

static inline const __u64 *stack_event_pcs(const struct stack_event *event)
{
	return (const __u64 *)(stack_event_script_frames(event) + event->script_depth);
}

/* Returns a stack of the library's dictionary. Its outermost frame is a gap if it is not whole. */
uint32_t native_stack_intern(const struct space *space, const struct native_stack *native,
			     const struct stack_event *event);
