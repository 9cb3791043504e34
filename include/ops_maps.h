/* The operator source's maps and probe cookies. */
#pragma once

#include "histogram.h"
#include "sites.h"

#define OPS_MAX_DEPTH 64
#define OPS_MAX_TOTALS 16384

/* This id is no operator, and serves to show that a framework was probed before it was used. */
#define OP_GATE 0
#define OP_FIRST 1

union ops_cookie {
	struct {
		__u64 op : 24;
		__u64 account : 16;
		__u64 generation : 8; /* tells a link from the one that is replacing it */
		__u64 roles : 8;      /* enum site_role */
		__u64 condition : 8;
	};
	__u64 bits;
};

struct ops_account {
	__u32 process;
	__u64 cost_ns;

	__u64 gate_calls;
	__u64 uncounted_calls;
};

struct op_key {
	__u32 process;
	__u32 op;
};

struct op_totals {
	__u64 calls;
	__u64 timed_calls;
	__u64 tail_calls;
	__u64 total_ns;
	__u64 self_ns;
	__u64 min_ns_inverted; /* so that 0 is its starting value, and it only rises */
	__u64 max_ns;
	__u64 cost_ns;
	__u32 buckets[HISTOGRAM_BUCKETS];
};
