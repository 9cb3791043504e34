/* The operator source's maps, probe cookies and events. */
#pragma once

#include "events.h"
#include "histogram.h"
#include "recipe.h"

#define OPS_MAX_DEPTH 64
#define OPS_MAX_HISTOGRAMS 16384
#define OPS_MAX_RECIPES 1024
#define OPS_MAX_FUNCTIONS (1 << 20)
#define OPS_MAX_NODES (1 << 18)
/* Past this many, a call's shapes and caller are left out, so that it can still be counted. */
#define OPS_MAX_DETAILED_NODES (OPS_MAX_NODES - 2 * OPS_MAX_HISTOGRAMS)

/* The id of a probe that only counts its hits, to show that a runtime was probed before its use. */
#define OP_GATE 0

union ops_cookie {
	struct {
		__u64 function : 20;
		__u64 slot : 12; /* the index of the process's ops_state */
		__u64 recipe : 10;
		__u64 generation : 6; /* a link is ignored once it has been replaced */
		__u64 layout : SITE_LAYOUT_BITS;
		__u64 is_windowed : 1;
	};
	__u64 bits;
};

_Static_assert(sizeof(union ops_cookie) == sizeof(__u64), "a cookie is one word");
_Static_assert(OPS_MAX_FUNCTIONS - 1 < 1 << 20, "widen the cookie's function");
_Static_assert(MAX_ARMED_PROCESSES - 1 < 1 << 12, "widen the cookie's process");
_Static_assert(OPS_MAX_RECIPES - 1 < 1 << 10, "widen the cookie's recipe");

enum ops_mode {
	OPS_ALL_ARMED,
	OPS_IN_WINDOW,
	OPS_BETWEEN_WINDOWS,
};

struct ops_state {
	__u32 generation;
	__u32 mode;
	__u32 windows_ended;
	struct recipe_offsets offsets;
	/* It takes effect when the operator named by boundary_key is called, between two steps. */
	__u32 next_mode;
	__u64 boundary_key;
	__u64 is_boundary_windowed; /* so it is seen only while a window's probes are on */
	__u64 cost_ns;		    /* of the probes that stay on */
	__u64 window_cost_ns;
	__u32 last_tid;	      /* that made a call */
	__u32 thread_changes; /* of last_tid */
	/* The calls of the probes that stay on. The ratio of the two scales the windowed calls. */
	__u64 always_on_calls;
	__u64 always_on_window_calls;
	/* The same for the operator of boundary_key alone. */
	__u64 boundary_calls;
	__u64 boundary_window_calls;
	/* The time of threads that make windowed calls: waiting for a CPU, and the rest. */
	__u64 window_waited_ns;
	__u64 window_active_ns;
	__u64 gate_calls;
	__u64 uncounted_calls;
};

/* A node is the calls of one function, with one description, from one node, in one mode. */
struct node_totals {
	__u64 name_key;
	__u64 calls;
	__u64 timed_calls;
	__u64 total_ns;
	__u64 self_ns;
	__u64 declared_flops;
	__u64 declared_bytes;
};

/* By the name key of a node_event. */
struct op_histogram {
	__u64 tail_calls;
	__u64 min_ns_inverted; /* so that 0 is its starting value, and it only rises */
	__u64 max_ns;
	__u32 buckets[HISTOGRAM_BUCKETS];
};

/* Sent at a node's first call. */
struct node_event {
	struct event head;
	__u64 node;
	__u64 parent; /* or 0 */
	__u64 name_key;
	__u32 function;
	__u8 mode;
	__u8 is_windowed;
	__u8 lacks_detail;
	struct called_modules modules;
	__u64 word_count;
	__u64 words[RECIPE_MAX_WORDS + RECIPE_MAX_STEP_WORDS];
};

struct span_event {
	struct event head; /* at its end */
	__u64 node;
	__u64 duration_ns;
	__u64 self_ns;	/* or a counter's value */
	__u64 delay_ns; /* that probes have cost the thread since its last such event */
	__u64 weights;	/* a hash that tells the call's weights from others, or 0 */
};

/* An operator reads or writes the whole of a large tensor. */
struct operand_event {
	struct event head;
	__u64 address;
	__u64 elements;
	__u32 function;
	__u16 type; /* as the function's runtime numbers them */
	__u16 is_written;
};
