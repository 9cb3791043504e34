/*
 * Defines uprobe events in tracefs. The definitions belong to the whole host, and outlive a process
 * that is killed. So each recorder keeps its own in a group, opscope_N, and locks byte N of
 * uprobe_events while it lives. Unlike a pid, that lock is seen from every namespace.
 */
#pragma once

#include "base/error.h"
#include "probe/uprobe.h"

struct tracefs {
	int root;
	int definitions; /* uprobe_events, with the lock */
	uint64_t group;
};

/* Mounts tracefs privately if our view has none to write to. Clean up even after a failure. */
int tracefs_open(struct tracefs *tracefs, struct error *err);

/* Removes the definitions of recorders that have died. */
void tracefs_remove_stale(const struct tracefs *tracefs);

/*
 * Defines one event with a probe at each of the request's points, whose cookie is the probe's only
 * argument. That sets no breakpoint. Returns perf's id for the event, or a negative errno, and then
 * nothing is left defined. Each probe takes time in proportion to all that the host has defined.
 */
int tracefs_define(const struct tracefs *tracefs, uint32_t event,
		   const struct uprobe_request *request);

/* Every perf event that was opened on it must be closed first. */
void tracefs_remove(const struct tracefs *tracefs, uint32_t event);

void tracefs_cleanup(struct tracefs *tracefs);
