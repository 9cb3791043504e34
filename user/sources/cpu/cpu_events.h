/* A perf event on every CPU, which runs a program each time that it overflows. */
#pragma once

#include "host/cpu_event.h"
#include "sources/source.h"

struct cpu_events {
	id_vec events;
	id_vec members; /* of the groups that some of those events lead */
	id_vec links;
};

/* Adds one for each online CPU, switched off. purpose completes "cannot ...". */
int cpu_events_open(struct cpu_events *events, struct perf_event_attr attributes,
		    const struct bpf_program *program, const char *purpose, struct error *err);
/* The same, for an event that needs a leader, or that only some CPUs have. */
int cpu_events_add(struct cpu_events *events, const struct cpu_event *event,
		   const struct bpf_program *program, const char *purpose, struct error *err);
void cpu_events_switch(const struct cpu_events *events, bool is_on);
void cpu_events_set_period(const struct cpu_events *events, uint64_t period);
void cpu_events_cleanup(struct cpu_events *events);
