/* A sweep's results as CSV files, a page and text, and the differences between two. */
#pragma once

#include "sweep/manifest.h"

extern const char *const result_file_names[RESULT_FILES + 1]; /* by bit, and then the page's */

/* Each file is rendered in a process without root. */
int tables_write_all(const char *directory, const cJSON *manifest, struct error *err);
/* The summary, why scaling stops, and the smallest setting that meets the manifest's `slo`. */
void tables_print(FILE *out, const cJSON *manifest);
struct sheet tables_summary(const cJSON *cells);

/* Returns the greatest rise of a median latency whose intervals are apart, INFINITY if a cell no
 * longer runs, or NAN if none is shared. */
double tables_write_diff(FILE *out, const struct report_format *format, const cJSON *before,
			 const cJSON *after);
