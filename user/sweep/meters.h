/* What a cell uses while it is timed, summed over the intervals between a start and a stop. */
#pragma once

#include "host/counter.h"
#include "host/nvml.h"
#include "host/rapl.h"
#include "sweep/figures.h"
#include "sweep/sandbox.h"

#define METERS_POLL_NS (100 * NS_PER_MS)

/* Each counter only rises, and is NAN where it cannot be read. */
enum meter {
	METER_NS,
	METER_CPU_NS,
	METER_THROTTLED_NS,
	METER_CPU_STALL_NS,
	METER_MEMORY_STALL_NS,
	METER_IO_STALL_NS,
	METER_CPU_JOULES,
	METER_GPU_JOULES,
	METER_HOST_BUSY_NS,
	METER_HOST_NS,
	METERS,
};

struct meters {
	struct sweep_host *host;
	struct nvml nvml;
	rapl_zone_vec zones;
	double cpu_joules;
	double idle[METERS]; /* their rises in the idle control */

	double started[METERS];
	double risen[METERS];
	struct event_counter counters[HARDWARE_EVENTS];
	double counted[HARDWARE_EVENTS];
	double gpu_busy_sum;
	double gpu_polls;
	double gpu_peak_bytes;
	uint64_t polled_ns;
};

/* Also measures the idle host, whose power is later taken off each cell's. */
void meters_open(struct meters *meters, struct sweep_host *host);
void meters_cleanup(struct meters *meters);

void meters_reset(struct meters *meters);
/* Before the sandbox is released. */
void meters_attach(struct meters *meters, const struct sandbox *sandbox);
void meters_start(struct meters *meters, const struct sandbox *sandbox);
/* Call it often. It reads what has to be polled, at most ten times a second. */
void meters_poll(struct meters *meters);
void meters_stop(struct meters *meters, const struct sandbox *sandbox);
void meters_report(const struct meters *meters, double requests, cJSON *result);
