/* An image's call frame information (.eh_frame), reduced on demand to fixed-size unwind rules. */
#pragma once

#include "arch/machine.h"
#include "stacks/elf/image.h"
#include "unwind.h"

struct address_range {
	uint64_t start;
	uint64_t end;
};

/*
 * Returns false if the image has no rule for address, or none that an unwind_rule can hold. Unless
 * holds is NULL, it gets a range around address in which the rule is the same.
 */
bool cfi_find_rule(struct image *image, uint64_t address, struct unwind_rule *rule,
		   struct address_range *holds);

/* From the start of address's function to the next one's, with no symbols; or an empty range. */
struct address_range cfi_function_range(const struct image *image, uint64_t address);
