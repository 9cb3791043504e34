/*
 * Log-linear buckets for durations: 16 to a doubling, so a bucket's middle is within 3.2% of any
 * value in it. The numbering is part of the capture format.
 */
#pragma once

#include <linux/types.h>

#define HISTOGRAM_STEP_BITS 4
#define HISTOGRAM_STEPS (1 << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_BUCKETS (42 * HISTOGRAM_STEPS) /* up to 2^45 ns, nearly ten hours */

static inline __u32 histogram_bucket(__u64 value)
{
	__u64 rest = value >> HISTOGRAM_STEP_BITS;
	__u64 shift = 0, bucket;

	/* BPF cannot count leading zeros, and branches here would burden its verifier. */
	for (__u32 bits = 32; bits; bits /= 2) {
		__u64 step = (-(rest >> bits) >> 63) * bits;

		rest >>= step;
		shift += step;
	}
	bucket = shift * HISTOGRAM_STEPS + (value >> shift);
	return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static inline __u64 histogram_middle(__u32 bucket)
{
	__u32 shift = bucket < HISTOGRAM_STEPS ? 0 : bucket / HISTOGRAM_STEPS - 1;

	return ((__u64)(bucket - shift * HISTOGRAM_STEPS) << shift) + (1ULL << shift >> 1);
}
