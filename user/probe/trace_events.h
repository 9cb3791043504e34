/*
 * Attaches probes on a kernel without uprobe_multi, by putting many in one trace event.
 *
 * An event is slow to define and to remove, but quick to turn on and off for one process. So every
 * process and window that asks for the same probes shares one event, which is kept for a while
 * after its last link has gone. bpf/cookie.h says how each probe still gets its own cookie.
 */
#pragma once

#include "base/table.h"
#include "probe/tracefs.h"

struct trace_events {
	struct tracefs tracefs;
	int base_cookies;    /* a BPF map, which the programs share */
	struct table events; /* by their file, program and probes */
	struct table links;  /* by id */
	uint32_t last_event;
};

/* Clean up even after a failure. */
int trace_events_open(struct trace_events *events, struct error *err);

/* Makes a link with the caller's id. Returns 0, or a negative errno, with no breakpoint left. */
int trace_events_attach(struct trace_events *events, int id, const struct uprobe_request *request);

/* The breakpoints are gone when it returns. */
void trace_events_detach(struct trace_events *events, int id);

/* Removes the events that have long had no link. Returns whether any other has none. */
bool trace_events_expire(struct trace_events *events);

/* Detaches every link, and then removes every event. */
void trace_events_cleanup(struct trace_events *events);
