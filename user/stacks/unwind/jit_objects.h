/*
 * Names for JIT code, from the ELF objects that its compiler lists in memory for debuggers, by
 * GDB's JIT interface. LLVM does so unasked, and so for Numba and XLA.
 */
#pragma once

#include <stdint.h>

#include "base/table.h"

struct mapping;
struct space;

/* Zeroed, it has read nothing. */
struct jit_objects {
	struct table descriptors; /* by image: where it has the head of its list, or 0 */
	struct table objects;
	uint64_t read_ns;
};

/* The function at pc, which is in the mapping, or NULL. It is valid until the next call. */
const char *jit_objects_name(struct space *space, const struct mapping *mapping, uint64_t pc);
void jit_objects_cleanup(struct jit_objects *jit);
