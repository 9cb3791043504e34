/* Measures what a probe and a timer interrupt cost on this host, by trying them on ourselves. */
#pragma once

#include "probe/keeper.h"
#include "sites.h"

struct calibration {
	struct probe_costs probes;
	uint32_t timer_ns;
	struct error uprobe_failure; /* empty if uprobes work */
};

uint32_t calibrate_timer(void);
void calibrate_probes(struct calibration *calibration, struct keeper *keeper);
