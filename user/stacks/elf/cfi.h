/* An image's call frame information (.eh_frame), reduced on demand to fixed-size unwind rules. */
#pragma once

#include "arch/machine.h"
#include "stacks/elf/image.h"
#include "unwind.h"

struct address_range {
	uint64_t start;
	uint64_t end;
};

/* Also says where else it holds, if asked. Returns false if the image has no rule for address, or
 * none that an unwind_rule can hold. */
bool cfi_find_rule(struct image *image, uint64_t address, struct unwind_rule *rule,
		   struct address_range *holds);

/* The function that holds address, up to the next, for a stripped file. Else an empty range there.
 */
struct address_range cfi_function_range(const struct image *image, uint64_t address);
