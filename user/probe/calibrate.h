/* Measures what probes, hooks, timers and watched threads cost here, by trying them on ourselves.
 */
#pragma once

#include "probe/keeper.h"
#include "sites.h"

/* What the kernel adds to a switch of a thread that has perf events of its own. */
struct switch_costs {
	uint32_t apart_ns;    /* it takes the events off the CPU, and later puts them back */
	uint32_t handover_ns; /* the next thread has inherited the same events, so they stay */
};

struct calibration {
	struct switch_costs switches;
	struct probe_costs probes;
	uint32_t timer_ns;
	uint32_t hook_ns;
	struct error uprobe_failure; /* empty if uprobes work */
};

/* Returns the nanoseconds that one interrupt of the sampling timer takes, or 0 if unknown. */
uint32_t calibrate_timer(void);
/* The same for what an empty program at the exit of system calls adds to each. */
uint32_t calibrate_hook(void);
struct switch_costs calibrate_switches(void);
void calibrate_probes(struct calibration *calibration, struct keeper *keeper);
