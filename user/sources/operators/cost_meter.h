/*
 * Measures what probes truly cost. The clocks in a probe miss the cache misses that follow it. But
 * the same calls take longer in a window than between windows, and that difference has it all.
 */
#pragma once

/* A part of one process's run. */
struct stretch {
	double busy_ns; /* the lesser of its CPU time and the elapsed time */
	double calls;	/* of the operators that are always probed */
	double cost_ns; /* of the windows' probes, by their clocks */
};

struct cost_meter {
	double true_ns;
	double clocked_ns;
};

/* Takes a window, and the gap before it. */
void cost_meter_add(struct cost_meter *meter, struct stretch gap, struct stretch window);
/* Of the true cost to the clocks'. A zeroed meter gives what is usual. */
double cost_meter_ratio(const struct cost_meter *meter);
