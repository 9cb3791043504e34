/* What the commands that read captures share: which part of one to take, and where to write. */
#pragma once

#include "capture/files.h"
#include "cli/cli.h"
#include "report/report.h"

#define EXIT_GATE 3

struct reading_options {
	const char *output_path;
	const struct report_format *format;
	const char *table;	   /* as typed */
	int fail_on;		   /* an enum severity, or -1 */
	uint64_t max_memory_bytes; /* or 0 */
	struct report_options report;
	struct profile_options profile;
	struct suppressions suppressions;
};

#define READING_DEFAULTS                          \
	{                                         \
		.output_path = "-", .fail_on = -1 \
	}

/* Child parsers, whose input is the above. The second takes in the first. */
extern const struct argp selection_parser, writing_parser;

/* Settles the format, and refuses an output that would replace the capture. */
void reading_check_output(struct reading_options *options, const char *capture_path);

/* Says which gates trip. Returns the status to exit with. */
int reading_apply_gates(const struct reading_options *options, const struct profile *profile);
/* Warns of each capture of a directory that it skips. Clean up even if it fails. */
int reading_load(struct profile *profile, struct capture_files *files,
		 const struct reading_options *options, struct error *err);

void reading_options_cleanup(struct reading_options *options);
