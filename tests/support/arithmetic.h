/* Checks FLOPs and bytes against what tests/workloads/ml/arithmetic.py counts for itself. */
#pragma once

#include "support/reports.h"

/* Records that workload under this Python. Returns the report. */
const cJSON *check_arithmetic(struct fixture *fx, const char *python);
