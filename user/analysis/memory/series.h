/* A level over time, such as bytes in use, in a bounded number of points that keep its peaks. */
#pragma once

#include "base/vec.h"

#define SERIES_MAX_BUCKETS 512
#define SERIES_GAP UINT64_MAX /* a point's value, where it was not measured */

struct series_point {
	uint64_t time_ns;
	uint64_t value;
};

struct series_bucket {
	struct series_point highest;
	struct series_point last;
};

struct series {
	uint64_t value;
	uint64_t peak;
	uint64_t average; /* over the time measured; set by series_finish(), like points */
	vec(struct series_point) points;

	vec(struct series_bucket) buckets;
	unsigned int width_log2;
	uint64_t time_ns;
	uint64_t measured_ns;
	bool is_paused;
	double integral;
};

/* A time before the previous one counts as that one. */
void series_set(struct series *series, uint64_t time_ns, uint64_t value);
/* It is unknown from here until it is next set. */
void series_pause(struct series *series, uint64_t time_ns);
void series_finish(struct series *series, uint64_t end_ns);
bool series_is_gap_at(const struct series *series, uint64_t time_ns);
void series_cleanup(struct series *series);
