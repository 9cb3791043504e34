#pragma once

#include "base/util.h"
#include "histogram.h"

/* The bucket, of HISTOGRAM_BUCKETS, that holds the value of that nearest rank. */
static inline uint32_t percentile_bucket(const uint64_t *buckets, unsigned int percent)
{
	uint64_t count = 0, seen = 0;
	uint32_t bucket = 0;

	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		count += buckets[i];
	while (bucket + 1 < HISTOGRAM_BUCKETS &&
	       (seen += buckets[bucket]) < howmany(count * percent, 100))
		bucket++;
	return bucket;
}

/* buckets may be NULL. */
static inline uint64_t percentile_of(const uint64_t *buckets, unsigned int percent, uint64_t least,
				     uint64_t most)
{
	uint64_t middle = buckets ? histogram_middle(percentile_bucket(buckets, percent)) : most;

	return MIN(MAX(middle, least), most);
}
