/* The energy counters of the CPU packages and of memory. */
#pragma once

#include "base/vec.h"

struct rapl_zone {
	char name[96]; /* such as "package-0 (intel-rapl:0)" */
	char path[96]; /* of its count of microjoules */
	uint64_t wraps_at;
	uint64_t last_count; /* 0, for the caller to keep */
};

typedef vec(struct rapl_zone) rapl_zone_vec;

rapl_zone_vec rapl_zones(void);
