/* An image's call frame information (.eh_frame), reduced on demand to fixed-size unwind rules. */
#pragma once

#include "stacks/image.h"
#include "unwind.h"

/* Returns false if the image has no rule for address, or none that an unwind_rule can hold. */
bool cfi_find_rule(struct image *image, uint64_t address, struct unwind_rule *rule);

/* Where the function that holds address begins, for naming it in a stripped file; else address. */
uint64_t cfi_function_start(const struct image *image, uint64_t address);

void cfi_free(struct cfi *cfi);
