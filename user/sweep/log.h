/* A workload's output, in a file that it appends to. Past a cap, only its two ends are kept. */
#pragma once

#include "sweep/plan.h"

#define LOG_END_BYTES (2 << 20)

/* While it is still written to, gives the disk back what lies between the ends. */
void log_trim(int log);
/* Once it is not, joins the ends with a line that says how much is left out. */
void log_finish(int log);
/* Masks the secrets in a line of output, with any that the plan holds. The caller frees it. */
char *log_mask(const char *line, const struct plan *plan);
/* The last line, masked, or the end of that if it is long. The caller frees it. */
char *log_last_line(int log, const struct plan *plan);
