/* A pool of memory, such as the heap: its allocations and frees, replayed by the stack that made
 * them. */
#pragma once

#include "analysis/series.h"
#include "capture/dictionary.h"
#include "capture/records.h"

struct pool_site {
	uint32_t stack;
	uint64_t allocations;
	uint64_t allocated_bytes;
	uint64_t live_allocations; /* at the end, or when their process ended */
	uint64_t live_bytes;
	uint64_t peak_bytes; /* what it held at the pool's peak */

	uint64_t held_bytes;  /* by processes that are still there */
	uint64_t peak_number; /* which of the pool's peaks peak_bytes is up to date for */
};

struct pool {
	uint64_t allocations;
	uint64_t deallocations;
	uint64_t allocated_bytes;
	uint64_t freed_bytes;
	uint64_t live_allocations;
	uint64_t live_bytes;
	uint64_t unmatched_frees; /* of blocks from before the recording */
	uint64_t peak_bytes;
	uint64_t measured_ns; /* less than the recording if the probes came off */
	struct series level;
	vec(struct pool_site) sites; /* by bytes at the peak */

	struct table site_tallies; /* by stack */
	struct table holders;	   /* by process */
	uint64_t peak_number;
	bool was_stopped;
};

void pool_add(struct pool *pool, const struct record *record);
void pool_finish(struct pool *pool, struct dictionary *dictionary, uint64_t end_ns);
void pool_cleanup(struct pool *pool);
