/* Ways of using memory that are worth a look. docs/memory.md has the thresholds. */
#pragma once

#include "analysis/memory/footprint.h"
#include "analysis/memory/pool.h"

enum pattern_kind {
	PATTERN_STEADY_GROWTH,
	PATTERN_SPIKE,
	PATTERN_CHURN,
	PATTERN_LARGE_ALLOCATION,
};

struct pattern {
	enum pattern_kind kind;
	enum pool_kind pool;
	const struct pool_site *site; /* or NULL */
	uint64_t process;	      /* of growth */
	uint64_t bytes;	     /* grown by, risen by, allocated in all, or of the largest block */
	uint64_t base_bytes; /* of a spike: the usual level */
	uint64_t time_ns;    /* of a spike */
	uint64_t duration_ns;
	double bytes_per_s;
	double allocations_per_s;
};

typedef vec(struct pattern) pattern_vec;

const char *pattern_name(enum pattern_kind kind);

/* level is the pool's own, or for resident memory the polled one. */
void patterns_find(pattern_vec *patterns, const struct pool *pool, const struct series *level,
		   const struct footprints *footprints);
void patterns_find_growth(pattern_vec *patterns, const struct footprints *footprints);
void patterns_sort(pattern_vec *patterns);
