/* `opscope record` on a cell's untimed run, from outside of its limits. */
#pragma once

#include "sweep/figures.h"
#include "sweep/sandbox.h"

/* Returns once it is recording, or has failed. */
pid_t profiler_start(const struct sandbox *sandbox, const char *capture, int log);
/* Stops it. Unless the run has failed, the result gets the first finding and the critical path. */
void profiler_finish(struct sweep_host *host, pid_t profiler, const char *capture, cJSON *result);
