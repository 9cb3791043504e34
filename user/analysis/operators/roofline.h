/* Each operator against the most that the machine could compute, or move, in its time. */
#pragma once

#include "analysis/operators/operators.h"
#include "analysis/tasks.h"
#include "capture/peak_kind.h"

enum bound {
	BOUND_NEITHER, /* it is far below both roofs, or far above one */
	BOUND_COMPUTE,
	BOUND_MEMORY,
};

struct roofline_point {
	const struct operator_time *row;
	uint32_t shape;
	const struct call_sums *sums;
	double efficiency; /* of the lower roof, or NAN if it is far above that */
	enum bound bound;
	const char *reason; /* why it has no efficiency, or "" */
	double roof_gflops; /* for its type, or NAN if that was not measured */
	double roof_gb;
	enum peak_kind level; /* that the last is for: PEAK_MEMORY, or a cache */
};

/* Billions a second, and 0 where the capture has no peaks. */
struct roofline {
	double gflops;
	double gb;
	/* The operators' data does. Unlike a point's level, this needs no cache's roof. */
	bool fits_in_cache;
	double threads;			   /* that the roofs are for */
	vec(struct roofline_point) points; /* by time */
	const char *reason;		   /* why operators with work have no roofs, or NULL */
};

struct machine_peaks {
	struct throughput core, all;
	const char *reason;	   /* to give if they are unknown */
	double l2_bytes, l3_bytes; /* that one core can use, or NAN */
};

/* cycled_bytes is the least that the program goes through before it uses any of it again. */
void roofline_draw(struct roofline *roofline, struct machine_peaks peaks, double cycled_bytes,
		   const struct operators *operators, const struct tasks *tasks,
		   const struct dictionary *dictionary);
const char *bound_name(enum bound bound);
const char *memory_level_name(enum peak_kind level);
