/* The durations of a series of steps, and what their time went to. */
#pragma once

#include "analysis/operators/call_tree.h"
#include "analysis/percentile.h"

enum cause {
	CAUSE_OPERATOR, /* its self time */
	CAUSE_SAMPLED,	/* a function's */
	CAUSE_GC,
	CAUSE_BLOCKED,
	CAUSE_RUN_QUEUE,
	CAUSE_PROBES,
	CAUSES,
};

/* Something that took time, and ended then. */
struct step_event {
	uint64_t time_ns;
	uint64_t process;
	uint32_t tid;
	uint32_t cause;
	uint32_t name;
	bool is_lost; /* it is a wait for a CPU that another program or the recorder had */
	uint64_t spent_ns;
	const struct call_node *node; /* of an operator's call, like the next */
	uint64_t delay_ns;
};

/* One step, and the events that ended within it, of any thread. The last is its marker's call. */
struct step {
	uint64_t start_ns;
	const struct step_event *first;
	const struct step_event *last;
	uint64_t delay_ns; /* that probes cost its thread */
	uint64_t lost_ns;  /* that, and its thread's waits that were lost */
	bool has_helpers;  /* the operators of its process's other threads work for it */
	bool wants_causes; /* they take time to sum */
};

struct step_histogram {
	uint64_t counts[HISTOGRAM_BUCKETS];
	uint64_t total_ns[HISTOGRAM_BUCKETS];
};

struct step_set {
	uint64_t count;
	uint64_t total_ns;
	uint64_t min_ns;
	uint64_t max_ns;
	struct step_histogram durations;
	struct step_histogram own_durations;   /* without the time that was lost */
	uint64_t explained[HISTOGRAM_BUCKETS]; /* how many steps went into causes */
	struct table causes;		       /* the time of each, by the bucket of its step */
};

/* The mean time that a cause took, in the slowest steps and in those around the median. */
struct step_difference {
	enum cause cause;
	uint32_t name; /* of an operator or a function */
	double slow_ns;
	double median_ns;
};

struct slowest_steps {
	uint64_t count; /* 0 if none stands out */
	double mean_ns;
	double median_mean_ns;
	vec(struct step_difference) differences; /* the greatest first */
};

/* A step's mean time without what was lost to probes and other programs, and its standard error. */
struct own_time {
	double mean_ns;
	double error_ns;
};

void step_set_add(struct step_set *set, const struct step *step);
/* The caller frees its differences. */
struct slowest_steps step_set_explain(const struct step_set *set);
/* The set must have two steps or more. */
struct own_time step_set_own_time(const struct step_set *set);

const char *cause_name(enum cause cause);
