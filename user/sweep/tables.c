#include "sweep/tables.h"

#include "analysis/tables/put.h"
#include "base/owner.h"
#include "report/html/html_page.h"
#include "report/text.h"
#include "sweep/scaling.h"

#define LINE_COLUMNS 110

const char *const result_file_names[] = { "summary.csv", "performance.csv", "resources.csv",
					  "energy.csv",	 "network.csv",	    "generation.csv",
					  "path.csv",	 "report.html" };

static const char *const titles[RESULT_FILES][2] = {
	{ "summary", "Cells" },
	{ "performance", "Latency, with 95% intervals" },
	{ "resources", "Resources, for each request" },
	{ "energy", "Energy for each request, net of idling" },
	{ "network", "At the server's socket" },
	{ "generation", "Generated tokens" },
	{ "path", "The critical path of the profiled run, for each request" },
};

/* The figures of the path come from the part, which may be NULL. */
static void put_cell(struct field *row, const cJSON *cell, const cJSON *part)
{
	for (const struct figure_column *figure = figure_columns; figure->key; figure++) {
		const cJSON *from = figure->files == IN_PATH ? part : cell;

		if (part && !(figure->files & IN_PATH))
			continue;
		if (figure->unit == UNIT_TEXT)
			put_text(row, figure->key, result_text(from, figure->key));
		else
			put_number(row, figure->key, figure->unit,
				   result_number(from, figure->key));
	}
}

static void put_paths(struct field *list, const cJSON *cells)
{
	const cJSON *cell, *part;

	cJSON_ArrayForEach(cell, cells) {
		const cJSON *parts = member(cell, "path");

		cJSON_ArrayForEach(part, parts)
			put_cell(put_row(list), cell, part);
	}
}

/* Whether any cell has a figure that is in that file alone. */
static bool has_figures(const cJSON *cells, enum result_file file)
{
	const cJSON *cell;

	for (const struct figure_column *figure = figure_columns; figure->key; figure++) {
		cJSON_ArrayForEach(cell, cells) {
			const cJSON *from = file == IN_PATH
						    ? cJSON_GetArrayItem(member(cell, "path"), 0)
						    : cell;

			if (figure->files == file && isfinite(result_number(from, figure->key)))
				return true;
		}
	}
	return false;
}

/* Its tables are the CSV files, and for people only those that have something to show. */
static void describe_cells(struct document *document, const cJSON *cells, enum audience audience)
{
	scoped(vec) vec(struct view) views = {};
	struct field *list;
	const cJSON *cell;

	document_init(document);
	list = put_list(document->root, "cells");
	cJSON_ArrayForEach(cell, cells)
		put_cell(put_row(list), cell, NULL);
	put_paths(put_list(document->root, "parts"), cells);
	for (int i = 0; i < RESULT_FILES; i++) {
		scoped(vec) vec(struct column) columns = {};

		for (const struct figure_column *figure = figure_columns; figure->key; figure++) {
			if (figure->files & 1 << i)
				vec_push(&columns,
					 { figure->key, figure->title, figure->is_detail });
		}
		vec_push(&columns, { NULL });
		if (audience == FOR_PROGRAMS || 1 << i == IN_SUMMARY || has_figures(cells, 1 << i))
			vec_push(&views, { titles[i][0], titles[i][1],
					   1 << i == IN_PATH ? "parts.*" : "cells.*",
					   .columns = document_copy_vec(document, &columns) });
	}
	vec_push(&views, { NULL });
	vec_push(&document->sections,
		 { "figures", "Figures", document_copy_vec(document, &views) });
}

static struct sheet sheet_named(const cJSON *cells, const char *name)
{
	scoped(document) struct document document = {};

	describe_cells(&document, cells, FOR_PEOPLE);
	return sheet_of(&document, document_table(&document, name), FOR_PEOPLE, SIZE_MAX);
}

struct sheet tables_summary(const cJSON *cells)
{
	return sheet_named(cells, "summary");
}

static bool has_gpu(const cJSON *cell)
{
	return strcmp(result_text(cell, "gpu"), "on") == 0;
}

/* No GPU is the cheapest, then fewer CPUs, then less memory. */
static bool is_smaller(const cJSON *cell, const cJSON *other)
{
	return FIRST_OF(COMPARE(has_gpu(cell), has_gpu(other)),
			COMPARE(result_number(cell, "cpus"), result_number(other, "cpus")),
			COMPARE(result_number(cell, "memory_limit_bytes"),
				result_number(other, "memory_limit_bytes"))) < 0;
}

static char *verdict_for(const cJSON *manifest, const char *size)
{
	double percentile = result_number(member(manifest, "slo"), "percentile"),
	       limit_ms = result_number(member(manifest, "slo"), "latency_ms");
	scoped(memory) char *key = string_printf("latency_p%.0f_ms", percentile);
	const cJSON *cells = member(manifest, "cells"), *cell, *best = NULL;

	cJSON_ArrayForEach(cell, cells) {
		if (strcmp(result_text(cell, "size"), size) == 0 &&
		    result_number(cell, key) <= limit_ms && (!best || is_smaller(cell, best)))
			best = cell;
	}
	if (!best)
		return string_printf("No setting%s%s has p%.0f within %g ms.",
				     *size ? " of size " : "", size, percentile, limit_ms);
	return string_printf("The smallest setting with p%.0f within %g ms is %s, at %s ms.",
			     percentile, limit_ms, result_text(best, "name"),
			     figure_of(result_number(best, key), UNIT_REAL).text);
}

/* Stands in for a conclusion that the remaining cells could overturn. */
static cJSON *progress_of(const cJSON *manifest)
{
	scoped(memory) char *text =
		string_printf("%d of %.0f cells have run, so it is too early to say.",
			      cJSON_GetArraySize(member(manifest, "cells")),
			      result_number(manifest, "cell_count"));

	return html_text(text);
}

static cJSON *verdicts_of(const cJSON *manifest)
{
	const cJSON *sizes = cJSON_IsObject(member(manifest, "slo"))
				     ? member(member(member(manifest, "identity"), "plan"), "size")
				     : NULL,
		    *size;
	cJSON *verdicts = cJSON_CreateArray();

	if (sizes && !manifest_has_every_cell(manifest)) {
		cJSON_AddItemToArray(verdicts, progress_of(manifest));
		return verdicts;
	}
	cJSON_ArrayForEach(size, sizes) {
		scoped(memory) char *verdict =
			verdict_for(manifest, cJSON_GetStringValue(size) ?: "");

		cJSON_AddItemToArray(verdicts, html_text(verdict));
	}
	return verdicts;
}

/* Where scaling stops, and which cells have no profile. */
static cJSON *remarks_of(const cJSON *manifest)
{
	const cJSON *cells = member(manifest, "cells"), *cell;
	bool is_finished = manifest_has_every_cell(manifest);
	cJSON *remarks = cJSON_CreateArray();

	if (!is_finished)
		cJSON_AddItemToArray(remarks, progress_of(manifest));
	cJSON_ArrayForEach(cell, cells) {
		scoped(memory) char *stop = is_finished ? scaling_explain(cells, cell) : NULL;
		scoped(memory) char *failure =
			concat(result_text(cell, "name"), ": ", result_text(cell, "detail"), NULL);

		if (stop)
			cJSON_AddItemToArray(remarks, html_text(stop));
		if (*result_text(cell, "profile_status"))
			cJSON_AddItemToArray(remarks, html_text(failure));
	}
	return remarks;
}

static void add_notes(cJSON *notes, const cJSON *object)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, object) {
		scoped(memory) char *text = cJSON_IsString(item) ? xstrdup(item->valuestring)
								 : cJSON_PrintUnformatted(item);

		if (!cJSON_IsNull(item) && strcmp(text, "[]") != 0 && strcmp(text, "[null]") != 0)
			cJSON_AddItemToArray(notes,
					     JSON_OBJECT({ "topic", html_text(item->string) },
							 { "text", html_text(text) }));
	}
}

static void write_page(FILE *out, const cJSON *manifest)
{
	const cJSON *cells = member(manifest, "cells"), *identity = member(manifest, "identity");
	scoped(document) struct document document = { .title = result_text(manifest, "title") };
	cJSON *notes = cJSON_CreateArray();

	describe_cells(&document, cells, FOR_PEOPLE);
	add_notes(notes, member(identity, "plan"));
	add_notes(notes, member(identity, "environment"));
	html_write_page(
		out,
		JSON_EXTEND(html_page_of(&document, &(struct report_options){ .top = SIZE_MAX }),
			    { "verdicts", verdicts_of(manifest) },
			    { "remarks", remarks_of(manifest) },
			    { "slo", cJSON_Duplicate(member(manifest, "slo"), true)
					     ?: cJSON_CreateNull() },
			    { "cells", cJSON_Duplicate(cells, true) }, { "notes", notes }));
}

struct wanted_file {
	const cJSON *manifest;
	int index; /* in result_file_names */
};

static void write_file(FILE *out, const void *context)
{
	const struct wanted_file *wanted = context;
	scoped(document) struct document document = {};

	if (wanted->index == RESULT_FILES) {
		write_page(out, wanted->manifest);
		return;
	}
	describe_cells(&document, member(wanted->manifest, "cells"), FOR_PROGRAMS);
	csv_format.write(out, &document,
			 &(struct report_options){ .table = titles[wanted->index][0] }, NULL);
}

int tables_write_all(const char *directory, const cJSON *manifest, struct error *err)
{
	int result = 0;

	for (int i = 0; i <= RESULT_FILES && !result; i++) {
		scoped(memory) char *path = concat(directory, "/", result_file_names[i], NULL);
		scoped(memory) char *text =
			owner_render(write_file, &(struct wanted_file){ manifest, i }, -1, -1);
		scoped(output) struct output output = {};
		FILE *out;

		if (!text)
			return error_set(err, -ECHILD,
					 "the process that renders %s has died; run the same "
					 "command to resume",
					 path);
		result = output_create(&output, path, 0666, err);
		out = result ? NULL : report_open(&output);
		if (out)
			fputs(text, out);
		result = result ?: report_close(out, &output, 0, err);
	}
	return result;
}

static void print_table(FILE *out, const cJSON *cells, const char *name)
{
	scoped(sheet) struct sheet sheet = sheet_named(cells, name);
	line_vec lines = {};

	text_add_table(&lines, &sheet, LINE_COLUMNS);
	text_print(out, &lines, "");
}

/* Takes over the list. */
static void print_sentences(FILE *out, cJSON *sentences)
{
	const cJSON *sentence;

	cJSON_ArrayForEach(sentence, sentences)
		fprintf(out, "%s\n", sentence->valuestring);
	cJSON_Delete(sentences);
}

void tables_print(FILE *out, const cJSON *manifest)
{
	const cJSON *cells = member(manifest, "cells");

	print_table(out, cells, "summary");
	if (has_figures(cells, IN_GENERATION))
		print_table(out, cells, "generation");
	print_sentences(out, remarks_of(manifest));
	print_sentences(out, verdicts_of(manifest));
}

static const struct view *const diff_views = VIEWS(
	{ "cells", "Median latency", "cells.*", 1,
	  COLUMNS({ "name", "Cell" }, { "before_ms", "Before ms" }, { "after_ms", "After ms" },
		  { "change_share", "By" }, { "before_peak_bytes", "Peak before" },
		  { "after_peak_bytes", "Peak after" }, { "status", "Verdict" }),
	  .is_whole = true });

static const cJSON *cell_named(const cJSON *manifest, const char *name)
{
	const cJSON *cells = member(manifest, "cells"), *cell;

	cJSON_ArrayForEach(cell, cells) {
		if (strcmp(result_text(cell, "name"), name) == 0)
			return cell;
	}
	return NULL;
}

static void put_pair(struct field *row, const cJSON *before, const cJSON *after,
		     struct sweep_changes *changes)
{
	double was_ms = result_number(before, "latency_p50_ms"),
	       is_ms = result_number(after, "latency_p50_ms");
	bool is_within_noise = result_number(after, "latency_p50_low_ms") <=
				       result_number(before, "latency_p50_high_ms") &&
			       result_number(before, "latency_p50_low_ms") <=
				       result_number(after, "latency_p50_high_ms");
	/* A cell that was timed only once has no interval. */
	bool has_intervals = isfinite(result_number(before, "latency_p50_low_ms")) &&
			     isfinite(result_number(after, "latency_p50_low_ms"));
	const char *verdict = !before		? "only after"
			      : !after		? "only before"
			      : !has_intervals	? "noise unknown"
			      : is_within_noise ? "within noise"
			      : is_ms > was_ms	? "slower"
						: "faster";

	put_text(row, "name", result_text(after ?: before, "name"));
	put_real(row, "before_ms", was_ms);
	put_real(row, "after_ms", is_ms);
	put_share(row, "change_share", is_ms / was_ms - 1);
	put_bytes(row, "before_peak_bytes", result_number(before, "peak_memory_bytes"));
	put_bytes(row, "after_peak_bytes", result_number(after, "peak_memory_bytes"));
	if (before && after && isnan(was_ms + is_ms))
		put_owned(row, "status",
			  concat(result_text(before, "status"), ", then ",
				 result_text(after, "status"), NULL));
	else
		put_text(row, "status", verdict);
	if (isnan(was_ms))
		return;
	if (!after)
		changes->lacks_cell = true;
	else if (isnan(is_ms))
		changes->worst_rise = INFINITY;
	else if (!has_intervals)
		changes->worst_single_rise = fmax(changes->worst_single_rise, is_ms / was_ms - 1);
	else
		changes->worst_rise =
			fmax(changes->worst_rise, is_within_noise ? 0 : is_ms / was_ms - 1);
}

struct sweep_changes tables_write_diff(FILE *out, const struct report_format *format,
				       const cJSON *before, const cJSON *after)
{
	const cJSON *new_cells = member(after, "cells"), *old_cells = member(before, "cells"),
		    *cell;
	scoped(document) struct document document = { .default_table = "cells" };
	struct sweep_changes changes = { .worst_rise = NAN, .worst_single_rise = NAN };
	struct field *list;

	document_init(&document);
	vec_push(&document.sections, { "cells", NULL, diff_views });
	list = put_list(document.root, "cells");
	cJSON_ArrayForEach(cell, new_cells)
		put_pair(put_row(list), cell_named(before, result_text(cell, "name")), cell,
			 &changes);
	cJSON_ArrayForEach(cell, old_cells) {
		if (!cell_named(after, result_text(cell, "name")))
			put_pair(put_row(list), cell, NULL, &changes);
	}
	format->write(out, &document, &(struct report_options){}, NULL);
	return changes;
}
