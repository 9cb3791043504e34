/* Places probes on one function of an image. */
#pragma once

#include "arch/placement.h"
#include "stacks/symbols.h"

struct placed_function {
	uint64_t file_offset; /* of its start, to which the sites' offsets are added */
	site_vec sites;	      /* empty if it cannot be probed */
};

enum placing {
	PLACE_ARGUMENTS, /* the entry alone, where the arguments can be read */
	PLACE_SPAN,	 /* the entry and the exits */
	PLACE_SPAN_BEFORE_CLEANUP,
};

struct placed_function function_place(struct image *image, const struct symbol *symbol,
				      enum placing placing);

static inline void placed_function_cleanup(struct placed_function *function)
{
	vec_free(&function->sites);
}
