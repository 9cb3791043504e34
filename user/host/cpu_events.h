/* Perf events on every CPU, which run a BPF program each time that they overflow. */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"
#include "base/vec.h"
#include "host/perf.h"

struct cpu_event {
	struct perf_event_attr attributes;
	char cpus[256]; /* a list such as "0-7,16", or empty for every online CPU */
	/* The kernel accepts some events only in a group behind another, which just counts. */
	bool has_leader;
	struct perf_event_attr leader;
};

typedef vec(struct cpu_event) cpu_event_vec;

/* Zeroed, it has none. */
struct cpu_events {
	id_vec leaders;	    /* the events that are switched: each is alone, or leads a group */
	id_vec descriptors; /* those, the members of their groups, and the links to the program */
};

/* Opens the event on each of its CPUs, switched off. purpose completes "cannot ...". */
int cpu_events_add(struct cpu_events *events, const struct cpu_event *event,
		   const struct bpf_program *program, const char *purpose, struct error *err);
void cpu_events_switch(const struct cpu_events *events, bool is_on);
void cpu_events_set_period(const struct cpu_events *events, uint64_t period);
void cpu_events_cleanup(struct cpu_events *events);
