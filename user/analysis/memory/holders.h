/* The names that hold a Python program's memory, from its censuses, and which of them leak. */
#pragma once

#include "analysis/memory/footprint.h"

/* A variable or an attribute, as of one census. Its texts are strings of the dictionary. */
struct holder {
	uint64_t process;
	uint32_t name;
	uint32_t type;
	uint32_t contents; /* the type that has over half of its bytes, or 0 */
	uint64_t bytes;
	uint64_t objects;
	uint64_t time_ns;
	double bytes_per_s; /* NAN if no earlier census has it */
	bool is_leak;
};

struct object_type_sum {
	uint32_t name;
	uint64_t bytes;
	uint64_t objects;
};

struct holders {
	struct table by_process;

	/* Set by holders_finish(), from one census of each process. The leaks come first. */
	vec(struct holder) rows;
	vec(struct object_type_sum) by_type;
	vec(const struct record *) censuses;
};

void holders_add(struct holders *holders, const struct record *record);
/* The footprints must be finished. */
void holders_finish(struct holders *holders, const struct footprints *footprints);
void holders_cleanup(struct holders *holders);

/* Of the steady growth in that process's resident memory, the share that its leaks make up. */
double holders_share_of_growth(const struct holders *holders, const struct footprint *footprint);

static inline uint64_t census_time_ns(const struct record *record)
{
	return record->time_ns - MIN(record->census.age_ns, record->time_ns);
}
