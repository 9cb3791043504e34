#include "sweep/tables.h"

#include "base/owner.h"
#include "report/layouts.h"

#define LINE_COLUMNS 110

const char *const result_file_names[] = { "summary.csv", "performance.csv", "resources.csv",
					  "energy.csv",	 "network.csv",	    "report.html" };

static const char *const titles[RESULT_FILES][2] = {
	{ "summary", "Cells" },
	{ "performance", "Latency, with 95% intervals" },
	{ "resources", "Resources, for each request" },
	{ "energy", "Energy for each request, net of idling" },
	{ "network", "At the server's socket" }
};

static struct sheet_kind *kind_of(enum result_file file, const cJSON *only_measured_in)
{
	struct sheet_kind *kind = xcalloc(1, sizeof(*kind));
	vec(struct column) columns = {};

	for (const struct figure_column *figure = figure_columns; figure->column.key; figure++) {
		bool is_shown = !only_measured_in;
		const cJSON *cell;

		cJSON_ArrayForEach(cell, only_measured_in)
			is_shown |= isfinite(result_number(cell, figure->column.key)) ||
				    *result_text(cell, figure->column.key);
		if (figure->files & file && is_shown)
			vec_push(&columns, figure->column);
	}
	vec_push(&columns, { NULL });
	*kind = (struct sheet_kind){ titles[__builtin_ctz(file)][0], titles[__builtin_ctz(file)][1],
				     .columns = columns.items };
	return kind;
}

static struct sheet sheet_with(const struct sheet_kind *kind, const cJSON *cells)
{
	struct sheet sheet = sheet_of(kind, NULL, SIZE_MAX);
	const cJSON *cell;

	cJSON_ArrayForEach(cell, cells) {
		scoped(vec) vec(struct cell) row = {};

		for (const struct column *column = kind->columns; column->key; column++)
			vec_push(&row, { result_number(cell, column->key),
					 result_text(cell, column->key) });
		sheet_add(&sheet, 0, row.items, row.count);
	}
	return sheet;
}

/* For people, so without the columns that are empty throughout. */
struct sheet tables_sheet(const cJSON *cells, enum result_file file)
{
	return sheet_with(kind_of(file, cells), cells);
}

void tables_release(struct sheet *sheet)
{
	free((void *)sheet->kind->columns);
	free((void *)sheet->kind);
	sheet_cleanup(sheet);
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
			     sheet_figure(result_number(best, key), UNIT_REAL).text);
}

static cJSON *verdicts_of(const cJSON *manifest)
{
	const cJSON *sizes = cJSON_IsObject(member(manifest, "slo"))
				     ? member(member(member(manifest, "identity"), "plan"), "size")
				     : NULL,
		    *size;
	cJSON *verdicts = cJSON_CreateArray();

	cJSON_ArrayForEach(size, sizes) {
		scoped(memory) char *verdict =
			verdict_for(manifest, cJSON_GetStringValue(size) ?: "");

		cJSON_AddItemToArray(verdicts, html_text(verdict));
	}
	return verdicts;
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
	cJSON *sheets = cJSON_CreateArray(), *notes = cJSON_CreateArray();

	for (int i = 0; i < RESULT_FILES; i++) {
		struct sheet sheet = tables_sheet(cells, 1 << i);

		if (sheet.width &&
		    (!i || strcmp(sheet.kind->columns[sheet.width - 1].key, "status") != 0))
			cJSON_AddItemToArray(sheets, html_sheet(&sheet));
		tables_release(&sheet);
	}
	add_notes(notes, member(identity, "plan"));
	add_notes(notes, member(identity, "environment"));
	html_write_page(out, JSON_OBJECT({ "title", html_text(result_text(manifest, "title")) },
					 { "verdicts", verdicts_of(manifest) },
					 { "slo", cJSON_Duplicate(member(manifest, "slo"), true)
							  ?: cJSON_CreateNull() },
					 { "cells", cJSON_Duplicate(cells, true) },
					 { "sheets", sheets }, { "notes", notes }));
}

struct wanted_file {
	const cJSON *manifest;
	int index; /* in result_file_names */
};

static void write_file(FILE *out, const void *context)
{
	const struct wanted_file *wanted = context;
	const cJSON *manifest = wanted->manifest;
	int index = wanted->index;
	struct sheet sheet;

	if (index == RESULT_FILES) {
		write_page(out, manifest);
		return;
	}
	sheet = sheet_with(kind_of(1 << index, NULL), member(manifest, "cells"));
	csv_write_sheet(out, &sheet);
	tables_release(&sheet);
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

void tables_print(FILE *out, const cJSON *manifest)
{
	struct sheet sheet = tables_sheet(member(manifest, "cells"), IN_SUMMARY);
	scoped(json) cJSON *verdicts = verdicts_of(manifest);
	const cJSON *verdict;

	sheet_print(out, &sheet, LINE_COLUMNS);
	tables_release(&sheet);
	cJSON_ArrayForEach(verdict, verdicts)
		fprintf(out, "%s\n", verdict->valuestring);
}

static const struct sheet_kind diff_kind = {
	"cells", "Median latency",
	.columns = (const struct column[]){ { "name", "Cell" },
					    { "before_ms", "Before ms", UNIT_REAL },
					    { "after_ms", "After ms", UNIT_REAL },
					    { "change_share", "By", UNIT_SHARE },
					    { "before_peak_bytes", "Peak before", UNIT_BYTES },
					    { "after_peak_bytes", "Peak after", UNIT_BYTES },
					    { "status", "Verdict" },
					    {} }
};

static const cJSON *cell_named(const cJSON *manifest, const char *name)
{
	const cJSON *cells = member(manifest, "cells"), *cell;

	cJSON_ArrayForEach(cell, cells) {
		if (strcmp(result_text(cell, "name"), name) == 0)
			return cell;
	}
	return NULL;
}

/* Returns its regression, as tables_write_diff() does. */
static double add_pair(struct sheet *sheet, const cJSON *before, const cJSON *after)
{
	double was_ms = result_number(before, "latency_p50_ms"),
	       is_ms = result_number(after, "latency_p50_ms");
	bool is_within_noise = result_number(after, "latency_p50_low_ms") <=
				       result_number(before, "latency_p50_high_ms") &&
			       result_number(before, "latency_p50_low_ms") <=
				       result_number(after, "latency_p50_high_ms");
	const char *verdict = !before		? "only after"
			      : !after		? "only before"
			      : is_within_noise ? "within noise"
			      : is_ms > was_ms	? "slower"
						: "faster";

	if (before && after && isnan(was_ms + is_ms))
		verdict = sheet_keep(sheet, concat(result_text(before, "status"), ", then ",
						   result_text(after, "status"), NULL));
	SHEET_ADD(sheet, 0, TEXT(result_text(after ?: before, "name")), NUMBER(was_ms),
		  NUMBER(is_ms), NUMBER(is_ms / was_ms - 1),
		  NUMBER(result_number(before, "peak_memory_bytes")),
		  NUMBER(result_number(after, "peak_memory_bytes")), TEXT(verdict));
	return after && isfinite(was_ms) && isnan(is_ms) ? INFINITY
	       : is_within_noise			 ? 0
							 : is_ms / was_ms - 1;
}

double tables_write_diff(FILE *out, const struct report_format *format, const cJSON *before,
			 const cJSON *after)
{
	const cJSON *new_cells = member(after, "cells"), *old_cells = member(before, "cells"),
		    *cell;
	scoped(sheet) struct sheet sheet = sheet_of(&diff_kind, NULL, SIZE_MAX);
	struct json_stream stream = { out };
	double worst = NAN;

	cJSON_ArrayForEach(cell, new_cells)
		worst = fmax(worst,
			     add_pair(&sheet, cell_named(before, result_text(cell, "name")), cell));
	cJSON_ArrayForEach(cell, old_cells) {
		if (!cell_named(after, result_text(cell, "name")))
			add_pair(&sheet, cell, NULL);
	}
	if (format == &json_format) {
		json_open_object(&stream, NULL);
		json_put(&stream, "schema", json_count(1));
		json_write_sheet(&stream, &sheet);
		json_close(&stream);
	} else if (format == &csv_format) {
		csv_write_sheet(out, &sheet);
	} else if (format == &markdown_format) {
		markdown_write_sheet(out, &sheet);
	} else {
		sheet_print(out, &sheet, LINE_COLUMNS);
	}
	return worst;
}
