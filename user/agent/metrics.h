/* The series that Prometheus scrapes, of the families in metrics.def. */
#pragma once

#include "agent/by_container.h"

enum family {
#define METRIC(id, ...) FAMILY_##id,
#include "agent/metrics.def"
	FAMILIES,
};

/* Zeroed, it has none. */
struct metrics {
	struct table series[FAMILIES]; /* by their labels, as text */
	uint64_t captures;
};

/* Adds to a counter, or sets a gauge, of the agent itself. */
void metrics_note(struct metrics *metrics, enum family family, double value);

/* Call it before adding a capture's profiles. It drops gauges, and counters that are long idle. */
void metrics_begin_capture(struct metrics *metrics);
void metrics_add_profile(struct metrics *metrics, const struct profile *profile,
			 const struct container_labels *container);

/* In Prometheus's text format. The caller frees it. */
char *metrics_text(const struct metrics *metrics);
void metrics_cleanup(struct metrics *metrics);
