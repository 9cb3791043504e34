/* The probes that a source wants in one file of one process. */
#pragma once

#include "probe/function.h"
#include "sources/source.h"

typedef vec(struct probe_point) probe_point_vec;

struct link_request {
	struct process *process;
	struct image *image;
	const probe_point_vec *points;
	bool is_optional; /* a failure to attach is no caveat, as the caller judges it */
	bool is_repeat;	  /* the file has been found safe for this source's probes already */
};
