/* A perf event that is to be opened once on each of some CPUs. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "host/perf.h"

struct cpu_event {
	struct perf_event_attr attributes;
	char cpus[256]; /* a list such as "0-7,16", or empty for every online CPU */
	/* The kernel accepts some events only in a group behind another, which just counts. */
	bool has_leader;
	struct perf_event_attr leader;
};

typedef vec(struct cpu_event) cpu_event_vec;
