/* Checks of Python's holders that tests of several interpreters and libraries share. */
#pragma once

#include "support/reports.h"

/* Attaches to a workload that has said "ready", until a census of it is in the capture. */
const cJSON *census_of(struct fixture *fx, const struct child *target);
/* The holder of that name within __main__. */
const cJSON *holder_named(struct fixture *fx, const cJSON *report, const char *name);
/* Runs tests/workloads/ml/buffers.py with that interpreter. */
void check_buffers(struct fixture *fx, const char *python);
