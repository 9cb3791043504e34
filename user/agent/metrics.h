/* The figures that Prometheus scrapes. Their names are an interface: only add. */
#pragma once

#include "agent/by_container.h"

enum family {
	FAMILY_CPU,
	FAMILY_RUNQUEUE,
	FAMILY_BLOCKED,
	FAMILY_RESIDENT,
	FAMILY_PROCESSES,
	FAMILY_OOM_KILLS,
	FAMILY_OPERATOR_TIME,
	FAMILY_OPERATOR_CALLS,
	FAMILY_FINDING,
	FAMILY_SOURCE,
	FAMILY_LOST_EVENTS,
	FAMILY_OVERHEAD,
	FAMILY_RECORDER_CPU,
	FAMILY_RECORDED,
	FAMILY_RECORDING,
	FAMILY_RESTARTS,
	FAMILY_UNREAD,
	FAMILY_SAVES,
	FAMILY_DISK,
	FAMILY_PUSHES,
	FAMILY_PUSH_RETRIES,
	FAMILY_PUSH_DROPS,
	FAMILY_DROPPED_SERIES,
	FAMILIES,
};

/* Zeroed, it has none. */
struct metrics {
	struct table series[FAMILIES]; /* by their labels, as text */
	uint64_t captures;
};

/* Of the agent itself. It adds to a counter, or sets a gauge. */
void metrics_note(struct metrics *metrics, enum family family, double value);

/* Before a capture's profiles: drops the gauges of the last, and the counters of what has long
 * gone. */
void metrics_begin_capture(struct metrics *metrics);
void metrics_add_profile(struct metrics *metrics, const struct profile *profile,
			 const struct container_labels *container);

/* In Prometheus's text format. The caller frees it. */
char *metrics_text(const struct metrics *metrics);
void metrics_cleanup(struct metrics *metrics);
