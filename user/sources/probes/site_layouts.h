/* The table of site layouts that all BPF programs share, and the cookies that point into it. */
#pragma once

#include "sources/probes/links.h"

/* The layout's index. Returns 0, which no site may have, if the table is full. */
uint16_t site_layout_id(struct source *source, const struct site_layout *layout);

/*
 * Adds each of the function's layouts to the table. Returns false, and tells the source why, if the
 * function has to be left out.
 */
bool site_layouts_admit(struct source *source, const struct placed_function *placed,
			const char *name, const struct image *image);

uint64_t marker_cookie(struct source *source, const struct site_layout *layout,
		       struct marker_argument argument);
void site_layouts_add_markers(struct source *source, probe_point_vec *points,
			      const struct placed_function *placed,
			      struct marker_argument argument);
