/* Finds the call that comes once in each repetition of a program's work. */
#pragma once

#include "analysis/operators/call_tree.h"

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
	uint64_t spent_ns;
	/* Of an operator's call. */
	const struct call_node *node;
	uint64_t duration_ns;
	uint64_t delay_ns;
};

typedef vec(struct step_event) step_event_vec;

struct step_marker {
	uint64_t process; /* 0 if there is none */
	uint32_t tid;
	uint32_t name;
	uint32_t shape; /* 0 for any, like label */
	uint32_t label;
	bool is_whole_step; /* its call is the step, and not just a point in it */
};

/* The keys of `moved` are the names of operators that are no longer seen at every call. */
struct step_marker step_marker_find(const step_event_vec *events, const struct table *moved);

bool step_marker_matches(const struct step_marker *marker, const struct step_event *event);
