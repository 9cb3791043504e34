/* Measures what a probe, a hook and a timer cost on this host, by trying them on ourselves. */
#pragma once

#include "probe/keeper.h"
#include "probe/switch_costs.h"
#include "sites.h"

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
void calibrate_probes(struct calibration *calibration, struct keeper *keeper);
