/* Places probes on one function of an image. */
#pragma once

#include "arch/placement.h"
#include "arch/references.h"
#include "stacks/elf/symbols.h"

struct placed_function {
	bool is_placed;	      /* with no sites, if it only calls another function that has them */
	bool needs_hook_zone; /* it has sites there, or if that was not allowed, would have had */
	uint64_t to_file_offset; /* to add to a site's address */
	probe_site_vec sites;
};

/* The functions of an image that are probed together, and whose jumps out are followed. */
struct function_family {
	struct image *image;
	struct table probed;	      /* their addresses, as keys */
	address_vec memory_functions; /* memset, memcpy and memmove, or their resolvers */
};

void function_family_init(struct function_family *family, struct image *image);
void function_family_cleanup(struct function_family *family);

/* Each keeps out of the hook zone if it can, and goes there otherwise only if it may. */
struct placed_function function_place(struct image *image, const struct symbol *symbol,
				      struct site_needs needs, bool may_use_hook_zone);
struct placed_function function_place_in_family(const struct function_family *family,
						const struct symbol *symbol,
						struct site_needs needs, bool may_use_hook_zone);

static inline void placed_function_cleanup(struct placed_function *function)
{
	vec_free(&function->sites);
}
