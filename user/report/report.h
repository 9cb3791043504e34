/* The formats that a profile can be written in. */
#pragma once

#include "analysis/profile.h"
#include "base/output.h"
#include "base/text.h"

enum metric {
	METRIC_CPU,
	METRIC_ALLOC,
	METRIC_LIVE,
	METRIC_PEAK,
	METRIC_WAIT,
};

struct report_options {
	size_t top;		  /* rows per table, or 0 for the format's default */
	const char *title;	  /* or NULL, like the next two */
	const char *table;	  /* for CSV */
	const char *served_state; /* of the capture, for a page that `view` serves */
	enum metric metric;
	enum pool_kind pool; /* that a metric of memory is of */
	bool is_quiet; /* a format with no room for notes prints them on stderr, unless this is set
			*/
};

struct report_format {
	const char *name;
	const char *extension;
	bool wants_timeline;
	bool is_binary;
	/* Fails only if the profile lacks what was asked for. The caller checks the stream. */
	int (*write)(FILE *out, const struct profile *profile, const struct report_options *options,
		     struct error *err);
};

extern const struct report_format text_format, json_format, folded_format, perfetto_format,
	chrome_format, pprof_format, html_format, markdown_format, csv_format;

/* Each returns NULL if there is none. Letter case does not matter. */
const struct report_format *report_format_named(const char *name);
const struct report_format *report_format_of_path(const char *path);

/* For messages: "text, json, ..." or ".txt, .json, ...". The caller frees it. */
char *report_list_formats(bool as_extensions);

/* A stream for an output, and its closing, which commits the output unless result is a failure. */
FILE *report_open(const struct output *output);
int report_close(FILE *out, struct output *output, int result, struct error *err);

/* Writes the report, and commits the output. */
int report_write(const struct report_format *format, struct output *output,
		 const struct profile *profile, const struct report_options *options,
		 struct error *err);

/* "function (file:line)". A native frame gets its line only if asked. The caller frees it. */
char *report_frame_label(const struct profile *profile, const struct frame *frame,
			 bool with_native_line);

/* Likewise: a stack's innermost frame; its operator or that frame, with its Python line or caller.
 */
char *report_stack_label(const struct profile *profile, uint32_t stack);
char *report_describe_site(const struct profile *profile, uint32_t stack);
/* The C library's function that waited, and then the same. */
char *report_describe_wait(const struct profile *profile, uint32_t stack);
char *report_finding_place(const struct profile *profile, const struct finding *finding);
/* Its name, after its host where there are several, and its rank. */
char *report_task_label(const struct profile *profile, const struct process_summary *process,
			uint32_t name);
/* Such as "Heap (partial)". */
char *report_pool_track(const struct profile *profile, enum pool_kind kind);

struct figure report_finding_gain(const struct finding *finding);
const char *report_title(const struct profile *profile, const struct report_options *options);

/* For traces, where the ids of two hosts must differ. */
static inline uint32_t report_trace_id(const struct process_summary *process, uint32_t id)
{
	return process->origin * ORIGIN_PID_STEP + id;
}

static inline size_t report_rows(const struct report_options *options, size_t available,
				 size_t by_default)
{
	return MIN(available, options->top ?: by_default);
}
