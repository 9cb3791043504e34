/* The repeating iteration, such as a token or a batch: its latency, and why some were slow. */
#pragma once

#include "analysis/operators/step_marker.h"
#include "analysis/percentile.h"

/* The mean time that a cause took, in the slowest steps and in those around the median. */
struct step_difference {
	enum cause cause;
	uint32_t name; /* of an operator or a function */
	double slow_ns;
	double median_ns;
};

struct step_set {
	uint64_t count;
	uint64_t total_ns;
	uint64_t min_ns;
	uint64_t max_ns;
	uint64_t buckets[HISTOGRAM_BUCKETS];
	uint64_t bucket_ns[HISTOGRAM_BUCKETS];
	struct table causes; /* the time of each, by the bucket of its step */
};

struct steps {
	const char *wanted; /* a glob for the marker's name, or NULL to find one */
	struct step_marker marker;
	const struct step_set *shown; /* NULL if there are no steps */
	uint64_t from_ns;	      /* the start of the first, and the end of the last */
	uint64_t to_ns;
	uint64_t slow_count;
	double slow_mean_ns;
	double median_mean_ns;
	vec(struct step_difference) differences; /* the greatest first */

	struct step_set all;
	struct step_set undisturbed; /* those that probes hardly slowed */
	step_event_vec events;	     /* of the step under way, or until there is a marker */
	struct table moved;
	struct table is_wanted; /* by name */
	uint64_t last_end_ns;
};

void steps_add(struct steps *steps, const struct call_tree *tree,
	       const struct dictionary *dictionary, const struct record *record);
void steps_finish(struct steps *steps);
void steps_cleanup(struct steps *steps);

const char *cause_name(enum cause cause);
