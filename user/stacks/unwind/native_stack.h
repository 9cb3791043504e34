/* A user stack as unwinding finds it, and how it becomes a stack of frames, Python's among them. */
#pragma once

#include "stacks/unwind/pc_cache.h"

struct native_stack {
	const struct pc_info *pcs[UNWIND_MAX_FRAMES]; /* innermost first */
	size_t depth;
	size_t trusted_depth; /* up to the first frame whose rule was inferred, or 0 for all */
	enum unwind_result result;
};

static inline const struct python_frame *stack_event_python_frames(const struct stack_event *event)
{
	return (const struct python_frame *)&event->data[event->kernel_depth];
}

static inline const __u64 *stack_event_pcs(const struct stack_event *event)
{
	return (const __u64 *)(stack_event_python_frames(event) + event->python_depth);
}

/* Returns a stack of the library's dictionary. Its outermost frame is a gap if it is not whole. */
uint32_t native_stack_intern(struct code_library *library, const struct native_stack *native,
			     const struct stack_event *event);
