/* Go's function table, from 1.18 on. Go writes no .eh_frame, and stripping keeps this table. */
#pragma once

#include "goroutine.h"
#include "stacks/elf/image.h"

/*
 * Returns the function's name, which the caller frees, or NULL if address is not in Go code.
 * The rule is left with RULE_DECODED alone if only the function's instructions can give it.
 */
char *golang_find(struct image *image, uint64_t address, struct unwind_rule *rule);

/* Zeroed if the file does not hold Go's runtime. */
struct go_layout golang_find_layout(struct image *image);
