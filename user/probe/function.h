/* Places probes on one function of an image. */
#pragma once

#include "arch/placement.h"
#include "arch/references.h"
#include "stacks/symbols.h"

struct placed_function {
	uint64_t file_offset; /* of its start, to which the sites' offsets are added */
	site_vec sites;	      /* empty if it cannot be probed */
};

enum placing {
	PLACE_ENTRY,
	PLACE_SPAN, /* the entry and the exits */
	PLACE_SPAN_BEFORE_CLEANUP,
	PLACE_RETURNS, /* each `ret` */
};

/* At the entry site, that many argument registers can still be read. */
struct placed_function function_place(struct image *image, const struct symbol *symbol,
				      enum placing placing, size_t arguments);

/*
 * The file offsets of every `ret` by which a call can end: the function's own, and those of the
 * functions in this image that it jumps to, but for any whose address is among the keys of
 * `skipped`.
 */
address_vec function_find_returns(struct image *image, const struct symbol *symbol,
				  const struct table *skipped);

static inline void placed_function_cleanup(struct placed_function *function)
{
	vec_free(&function->sites);
}
