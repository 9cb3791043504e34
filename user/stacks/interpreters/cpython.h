/* CPython as an interpreter: how it is recognised, and where each version keeps what. */
#pragma once

#include "stacks/interpreters/interpreter.h"

struct cpython {
	struct interpreter_file base;
	struct python_layout layout; /* with the address that the file was linked at */
	uint16_t gc_statistics;	     /* from 3.13: where an interpreter counts its collections */
	uint64_t gil_holder;	  /* up to 3.11: the address of the pointer to its thread state */
	uint8_t thread_status;	  /* from 3.12: where a thread state has its flags */
	vec(uint64_t) loop_parts; /* where each piece of the evaluation loop begins */
};

extern const struct interpreter cpython_interpreter;

/* NULL unless the file is CPython's. file may be NULL. */
static inline const struct cpython *cpython_of(const struct interpreter_file *file)
{
	return file && file->interpreter == &cpython_interpreter ? (const void *)file : NULL;
}
