/* What a cell uses while it is timed, summed over the stretches between a start and a stop. */
#pragma once

#include "host/counter.h"
#include "host/nvml.h"
#include "host/rapl.h"
#include "sweep/box.h"
#include "sweep/figures.h"

#define LOOK_NS (100 * NS_PER_MS)

/* Each only rises, and is NAN where it cannot be read. */
enum dial {
	DIAL_NS,
	DIAL_CPU_NS,
	DIAL_THROTTLED_NS,
	DIAL_CPU_STALL_NS,
	DIAL_MEMORY_STALL_NS,
	DIAL_IO_STALL_NS,
	DIAL_CPU_JOULES,
	DIAL_GPU_JOULES,
	DIAL_HOST_BUSY_TICKS,
	DIAL_HOST_TICKS,
	DIALS,
};

struct dials {
	struct site *site;
	struct nvml nvml;
	rapl_zone_vec zones;
	vec(uint64_t) zone_counts;
	double cpu_joules;
	double idle[DIALS]; /* their rises in the idle control */

	double started[DIALS];
	double risen[DIALS];
	struct event_counter counters[HARDWARE_EVENTS];
	double counted[HARDWARE_EVENTS];
	double gpu_busy_sum;
	double gpu_looks;
	double gpu_peak_bytes;
	uint64_t looked_ns;
};

/* Runs the idle control. */
void dials_open(struct dials *dials, struct site *site);
void dials_cleanup(struct dials *dials);

void dials_reset(struct dials *dials);
/* Before the box is released. */
void dials_attach(struct dials *dials, const struct box *box);
void dials_start(struct dials *dials, const struct box *box);
/* Call it often. It reads what has to be polled, at most ten times a second. */
void dials_look(struct dials *dials);
void dials_stop(struct dials *dials, const struct box *box);
void dials_report(const struct dials *dials, double requests, cJSON *result);
