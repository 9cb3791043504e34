/* Finishes the unwinding that the kernel began, and turns the result into a named stack. */
#pragma once

#include "events.h"
#include "stacks/unwind/space.h"

/* Returns a stack of the library's dictionary. Its outermost frame is a gap if it is not whole. */
uint32_t unwinder_stack(struct space *space, const struct stack_event *event);
