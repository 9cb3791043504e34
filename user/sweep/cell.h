/* Measures one setting: its timed runs or requests, and then an untimed run under a profiler. */
#pragma once

#include "sweep/meters.h"

/*
 * What goes wrong with the workload is the result, and only what stops any sweep is a failure. The
 * result is NULL if a signal cut it short. The cell's files are NUMBER.log, .csv and .ops in
 * directory.
 */
int cell_measure(struct meters *meters, struct setting setting, const char *directory,
		 cJSON **result, struct error *err);
