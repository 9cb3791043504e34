/* Go's function table, from 1.18 on. Go writes no .eh_frame, and stripping keeps this table. */
#pragma once

#include "stacks/elf/image.h"
#include "unwind.h"

/* Returns the function's name, which the caller frees, or NULL if address is not in Go code. */
char *golang_find(const struct image *image, uint64_t address, struct unwind_rule *rule);
