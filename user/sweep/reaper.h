/* Ends the processes that a run leaves behind, and no others. */
#pragma once

#include "base/error.h"

/*
 * Makes this process the subreaper of all that it starts from now on. If it has children already,
 * or is the first process of a container, it forks and returns only in the child. The parent then
 * passes signals on, and ends as the child does. Call it before any thread starts.
 */
int reaper_start(struct error *err);

/* Kills every child of this process, and then the children that those leave to it. */
void reaper_kill_orphans(void);
