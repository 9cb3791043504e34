/* Whether a thread that is blocked waits for its next request, and so is idle and not stuck. */
#pragma once

#include "sources/waits/snapshots.h"

/*
 * It does if it waits on a socket that listens or was accepted, on a terminal, or on standard input
 * that no target feeds. `targets` has their pids as its keys.
 */
bool clients_are_awaited(struct snapshots *snapshots, const struct thread_snapshot *thread,
			 const struct table *targets);
