/* CPython as an interpreter: how it is recognised, and where each version keeps what. */
#pragma once

#include "stacks/interpreters/interpreter.h"

struct cpython {
	struct interpreter_file base;
	struct python_layout layout; /* with the address that the file was linked at */
	uint64_t gil_holder; /* up to 3.11: the address of the pointer to its thread state */
	/* From 3.12: where a thread state has its flags, and which says that it holds the GIL. */
	uint8_t thread_status;
	uint64_t holds_gil_flag;
	uint16_t thread_tasks; /* from 3.14: where a thread state has its list of asyncio's tasks */
	uint8_t frame_in_generator; /* from 3.11 */
	vec(uint64_t) loop_parts;   /* where each piece of the evaluation loop begins */
};

extern const struct interpreter cpython_interpreter;

/* NULL unless the file is CPython's. file may be NULL. */
static inline const struct cpython *cpython_of(const struct interpreter_file *file)
{
	return file && file->interpreter == &cpython_interpreter ? (const void *)file : NULL;
}
