/* The formats that a profile can be written in. */
#pragma once

#include "analysis/labels.h"
#include "analysis/tables/sheet.h"
#include "base/output.h"

enum metric {
	METRIC_CPU,
	METRIC_ALLOC,
	METRIC_LIVE,
	METRIC_PEAK,
	METRIC_WAIT,
	METRIC_DEVICE,
};

struct report_options {
	size_t top;		  /* rows per table, or 0 for the format's default */
	const char *title;	  /* or NULL, like the next two */
	const char *table;	  /* the one table to write, for CSV, text or Markdown */
	const char *served_state; /* of the capture, for a page that `view` serves */
	enum metric metric;
	enum pool_kind pool; /* that a metric of memory is of */
	bool is_quiet; /* keeps a format with no room for notes from printing them on stderr */
};

struct report_format {
	const char *name;
	const char *extension;
	/*
	 * Fails only if the document lacks what was asked for. The caller checks the stream. The
	 * formats of stacks and traces, and HTML, need a document that has a profile.
	 */
	int (*write)(FILE *out, const struct document *document,
		     const struct report_options *options, struct error *err);
	bool wants_timeline;
	bool is_binary;
	bool shows_only_stacks;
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

/* Describes the profile, and writes that. */
int report_write(FILE *out, const struct report_format *format, const struct profile *profile,
		 const struct report_options *options, struct error *err);

/* The table that the options name, or else the document's default. Clean up even if it fails. */
int report_table(struct sheet *sheet, const struct document *document,
		 const struct report_options *options, enum audience audience, struct error *err);

/* Rounded, and with every digit. */
void report_write_whole(FILE *out, long double number);

static inline enum audience report_audience(const struct report_options *options)
{
	return options->top ? FOR_PEOPLE : FOR_SUMMARY;
}

/* For traces, where the ids of two hosts must differ. */
static inline uint32_t report_trace_id(const struct process_summary *process, uint32_t id)
{
	return process->origin * ORIGIN_PID_STEP + id;
}
