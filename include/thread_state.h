/* What a thread is doing, as the scheduler sees it. The numbers are part of the capture format. */
#pragma once

#include "histogram.h"

enum thread_state {
	THREAD_RUNNING,
	THREAD_RUNNABLE,
	THREAD_BLOCKED,
	THREAD_STOPPED, /* by a signal or a tracer, opscope's launcher included */
	THREAD_STATES,
};

/* Waits for a CPU: under 1,024 ns, then by doublings, and the last from 4.3 s up. */
#define RUNQUEUE_BUCKETS 24
#define RUNQUEUE_FIRST_BITS 10

static inline __u32 runqueue_bucket(__u64 wait_ns)
{
	__u32 bucket = histogram_bucket(wait_ns >> (RUNQUEUE_FIRST_BITS - HISTOGRAM_STEP_BITS)) /
		       HISTOGRAM_STEPS;

	return bucket < RUNQUEUE_BUCKETS ? bucket : RUNQUEUE_BUCKETS - 1;
}

static inline __u64 runqueue_bucket_start_ns(__u32 bucket)
{
	return bucket ? 1ULL << (RUNQUEUE_FIRST_BITS + bucket - 1) : 0;
}
