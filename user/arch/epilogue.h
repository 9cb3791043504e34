/*
 * Unwind rules for code that has none, such as JIT output and hand-written kernels: follows the
 * instructions from a pc to a return, tracking what they do to the stack pointer.
 */
#pragma once

#include <sys/types.h>

#include "base/table.h"
#include "unwind.h"

struct code_reader {
	/* Returns how many bytes it could read, which may be fewer than asked for. */
	size_t (*read)(void *context, __u64 address, void *buffer, size_t size_bytes);
	void *context;
	/* Rules met on the way, which cut later walks short. Clear it when the code changes. */
	struct table *shortcuts;
};

/* The rule for a thread about to run the instruction at address. It has RULE_NONE on failure. */
struct unwind_rule epilogue_infer_rule(const struct code_reader *reader, __u64 address);
