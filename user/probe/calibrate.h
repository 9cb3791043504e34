/* Measures what a probe and a timer interrupt cost on this host, by trying them on ourselves. */
#pragma once

#include "probe/keeper.h"
#include "sites.h"

struct calibration {
	struct probe_costs probes;
	uint32_t timer_ns;
	struct error uprobe_failure; /* empty if uprobes work */
};

/* Returns the nanoseconds that one interrupt of the sampling timer takes, or 0 if unknown. */
uint32_t calibrate_timer(void);
void calibrate_probes(struct calibration *calibration, struct keeper *keeper);
