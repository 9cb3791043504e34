/* Each operator against the most that the machine could compute, or read, in the time that it took.
 */
#pragma once

#include "analysis/operators.h"
#include "analysis/tasks.h"

enum bound {
	BOUND_NEITHER, /* it is far below both roofs */
	BOUND_COMPUTE,
	BOUND_MEMORY,
};

struct roofline_point {
	const struct operator_time *row;
	uint32_t shape;
	const struct call_sums *sums;
	double efficiency; /* of the lower roof */
	enum bound bound;
};

/* Billions a second, and 0 where the capture has no peaks. */
struct roofline {
	double gflops;
	double gb;
	double threads;			   /* that the roofs are for */
	vec(struct roofline_point) points; /* by time */
};

struct machine_peaks {
	double core_gflops, core_gb, all_gflops, all_gb;
};

void roofline_draw(struct roofline *roofline, struct machine_peaks peaks,
		   const struct operators *operators, const struct tasks *tasks,
		   uint64_t spinning_ns);
const char *bound_name(enum bound bound);
