/* Each operator against the most that the machine could compute, or move, in its time. */
#pragma once

#include "analysis/operators/operators.h"
#include "analysis/tasks.h"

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
	double roof_gflops; /* for its type */
};

/* Billions a second, and 0 where the capture has no peaks. */
struct roofline {
	double gflops;
	double gb;
	double threads;			   /* that the roofs are for */
	vec(struct roofline_point) points; /* by time */
	const char *reason;		   /* why operators with work have no roofs, or NULL */
};

struct machine_peaks {
	double core_gflops, core_gb, all_gflops, all_gb;
	const char *reason; /* to give if they are unknown */
};

void roofline_draw(struct roofline *roofline, struct machine_peaks peaks,
		   const struct operators *operators, const struct tasks *tasks,
		   const struct dictionary *dictionary);
const char *bound_name(enum bound bound);
