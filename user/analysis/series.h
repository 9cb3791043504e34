/* A level over time, such as bytes in use, kept in a bounded number of points that hold its peaks.
 */
#pragma once

#include "base/vec.h"

#define SERIES_MAX_BUCKETS 512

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
	uint64_t average; /* over time; set by series_finish(), like points */
	vec(struct series_point) points;

	vec(struct series_bucket) buckets;
	unsigned int width_log2;
	uint64_t time_ns;
	double integral;
};

/* A time before the previous one counts as that one. */
void series_set(struct series *series, uint64_t time_ns, uint64_t value);
void series_finish(struct series *series, uint64_t end_ns);
void series_cleanup(struct series *series);
