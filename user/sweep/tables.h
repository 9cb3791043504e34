/* A sweep's results as CSV files, a page and text, and the differences between two. */
#pragma once

#include "sweep/manifest.h"

extern const char *const result_file_names[RESULT_FILES + 1]; /* by bit, and then the page's */

/* Each file is rendered in a process without root. */
int tables_write_all(const char *directory, const cJSON *manifest, struct error *err);
/* The summary, why scaling stops, and the smallest setting that meets the manifest's `slo`. */
void tables_print(FILE *out, const cJSON *manifest);
struct sheet tables_summary(const cJSON *cells);

/* What a gate needs from a diff. A rise is of a median latency, as a share of the earlier one. */
struct sweep_changes {
	/* Beyond noise. INFINITY if a cell no longer runs, and NAN if no pair has intervals. */
	double worst_rise;
	double worst_single_rise; /* among cells timed once, whose noise is unknown; or NAN */
	bool lacks_cell;	  /* the later sweep lacks a cell that the earlier one measured */
};

struct sweep_changes tables_write_diff(FILE *out, const struct report_format *format,
				       const cJSON *before, const cJSON *after);
