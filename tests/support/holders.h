/* Checks of Python's holders that tests of several interpreters and libraries share. */
#pragma once

#include "support/reports.h"

/* Attaches to a workload that has said "ready", until a census of it is in the capture. */
const cJSON *census_of(struct fixture *fx, const struct child *target);
/* The holder of that name within __main__. */
const cJSON *holder_named(struct fixture *fx, const cJSON *report, const char *name);
/* Runs tests/workloads/ml/buffers.py with that interpreter. */
void check_buffers(struct fixture *fx, const char *python);
/* The path of that version's interpreter. The test is skipped if it is not installed. */
const char *other_python(struct fixture *fx, const char *version);
/* It is the only leak, and its rate is within 15% of the true one. */
void check_leaking_holder(const cJSON *report, const char *holder, double true_bytes_per_s);
