#include "report/diff_report.h"

#include "report/layouts.h"

#define ROWS 10
#define HTML_ROWS 300
#define LINE_COLUMNS 100

#define COLUMNS(suffix, unit)                                                                   \
	(const struct column[])                                                                 \
	{                                                                                       \
		{ "name", "Name" }, { "before" suffix, "Before", unit },                        \
			{ "after" suffix, "After", unit }, { "change" suffix, "Change", unit }, \
			{ "change_share", "By", UNIT_SHARE }, { "status", "Status" },           \
		{                                                                               \
		}                                                                               \
	}

const char *const diff_table_names[] = { "totals", "ops", "functions", "waits", "memory", NULL };

static const struct sheet_kind kinds[DIFF_PARTS] = {
	{ "totals", "Totals", .columns = COLUMNS("_ns", UNIT_NS) },
	{ "ops", "Operators, by self time", .columns = COLUMNS("_ns", UNIT_NS) },
	{ "functions", "Functions, by self time", .columns = COLUMNS("_ns", UNIT_NS) },
	{ "waits", "Waits, over all threads", .columns = COLUMNS("_ns", UNIT_NS) },
	{ "memory", "Memory at the peak", .columns = COLUMNS("_bytes", UNIT_BYTES) },
};

static struct sheet sheet_of_part(const struct diff *diff, enum diff_part part, size_t max_rows)
{
	struct sheet sheet = sheet_of(&kinds[part], diff->profiles[AFTER],
				      part == DIFF_TOTALS ? SIZE_MAX : max_rows);

	vec_for_each(each, &diff->rows[part]) {
		double before = (*each)->values[BEFORE], after = (*each)->values[AFTER];

		SHEET_ADD(&sheet, 0, TEXT((*each)->name), NUMBER(before), NUMBER(after),
			  NUMBER(after - before), NUMBER_IF(before, after / before - 1),
			  TEXT(status_name((*each)->status)));
	}
	return sheet;
}

static char *verdict_of(const struct diff *diff)
{
	bool is_whole = profile_is_complete(diff->profiles[BEFORE]) &&
			profile_is_complete(diff->profiles[AFTER]);
	scoped(memory) char *memory = isnan(diff->memory_change)
					      ? xstrdup("")
					      : string_printf(", and peak resident memory %+.1f%%",
							      100 * diff->memory_change);

	return string_printf(
		"%s %+.1f%%%s. Times are %s.%s",
		diff->is_per_step ? "A step's time changed by" : "The elapsed time changed by",
		100 * diff->time_change, memory,
		diff->is_per_step ? "for each step" : "for the whole of each recording",
		is_whole ? "" : " A capture is incomplete.");
}

static void write_for_reading(FILE *out, const struct diff *diff,
			      const struct report_options *options, bool as_markdown)
{
	scoped(memory) char *title =
		text_printable(report_title(diff->profiles[AFTER], options), LINE_COLUMNS);
	scoped(memory) char *verdict = verdict_of(diff);

	fputs(as_markdown ? "# opscope diff: " : "opscope diff: ", out);
	if (as_markdown)
		markdown_write_text(out, title);
	fprintf(out, "%s\n%s\n", as_markdown ? "\n" : title, verdict);
	for (int part = 0; part < DIFF_PARTS; part++) {
		scoped(sheet) struct sheet sheet = sheet_of_part(diff, part, options->top ?: ROWS);

		if (as_markdown)
			markdown_write_sheet(out, &sheet);
		else if (sheet.stacks.count && fprintf(out, "\n%s\n", sheet.kind->title))
			sheet_print(out, &sheet, LINE_COLUMNS);
	}
}

static cJSON *side_of(const struct profile *profile)
{
	return JSON_OBJECT(
		{ "id", json_text(profile_string(profile, profile->id)) },
		{ "command", json_text(profile_string(profile, profile->command)) },
		{ "duration_ns", json_count(profile->duration_ns) },
		{ "complete", cJSON_CreateBool(profile_is_complete(profile)) },
		{ "steps", json_count_if(profile->steps.shown, profile->steps.all.count) });
}

static void write_json(FILE *out, const struct diff *diff, const struct report_options *options)
{
	struct json_stream stream = { out };

	json_open_object(&stream, NULL);
	json_put(&stream, "schema", json_count(1));
	json_put(&stream, "before", side_of(diff->profiles[BEFORE]));
	json_put(&stream, "after", side_of(diff->profiles[AFTER]));
	json_put(&stream, "per_step", cJSON_CreateBool(diff->is_per_step));
	json_put(&stream, "time_change_share", json_real(diff->time_change));
	json_put(&stream, "memory_change_share", json_real(diff->memory_change));
	for (int part = 0; part < DIFF_PARTS; part++) {
		scoped(sheet) struct sheet sheet =
			sheet_of_part(diff, part, options->top ?: SIZE_MAX);

		json_write_sheet(&stream, &sheet);
	}
	json_close(&stream);
}

static void add_both(struct flame *flame, const struct diff *diff, enum metric metric,
		     enum pool_kind pool)
{
	for (int side = 0; side < 2; side++)
		flame_add(flame, side, diff->profiles[side], metric, pool,
			  metric_is_time(metric) || metric == METRIC_ALLOC ? diff->scales[side]
									   : 1);
}

static void add_flame(cJSON *flames, const struct diff *diff, const char *title, enum metric metric,
		      enum pool_kind pool)
{
	enum source_id source = metric_source(metric, pool);
	enum status status = MAX(profile_source(diff->profiles[BEFORE], source)->status,
				 profile_source(diff->profiles[AFTER], source)->status);
	scoped(flame) struct flame flame = { .names_operators = true };

	if (status >= STATUS_UNAVAILABLE)
		return;
	add_both(&flame, diff, metric, pool);
	if (flame.nodes.count > 1)
		cJSON_AddItemToArray(flames, html_flame(&flame, title, metric_is_time(metric),
							MAX(status, metric == METRIC_WAIT)));
}

static void write_html(FILE *out, const struct diff *diff, const struct report_options *options)
{
	cJSON *sheets = cJSON_CreateArray(), *flames = cJSON_CreateArray();
	scoped(memory) char *verdict = verdict_of(diff);

	for (int part = 0; part < DIFF_PARTS; part++) {
		scoped(sheet) struct sheet sheet =
			sheet_of_part(diff, part, options->top ?: HTML_ROWS);

		if (sheet.stacks.count)
			cJSON_AddItemToArray(sheets, html_sheet(&sheet));
	}
	add_flame(flames, diff, "CPU", METRIC_CPU, 0);
	add_flame(flames, diff, "Waits", METRIC_WAIT, 0);
	for (int i = 0; i < POOL_KINDS; i++) {
		scoped(memory) char *title = concat(pool_name(i), " at its peak", NULL);

		add_flame(flames, diff, title, METRIC_PEAK, i);
	}
	html_write_page(
		out,
		JSON_OBJECT({ "title", html_text(report_title(diff->profiles[AFTER], options)) },
			    { "verdict", json_text(verdict) }, { "flames", flames },
			    { "sheets", sheets }, { "notes", html_notes(diff->profiles[AFTER]) }));
}

static int write_folded(FILE *out, const struct diff *diff, const struct report_options *options,
			struct error *err)
{
	int result = metric_check(diff->profiles[BEFORE], options, err)
			     ?: metric_check(diff->profiles[AFTER], options, err);
	scoped(flame) struct flame flame = {};

	if (result)
		return result;
	add_both(&flame, diff, options->metric, options->pool);
	flame_write_folded(out, &flame, options, true);
	return 0;
}

static void write_csv(FILE *out, const struct diff *diff, const struct report_options *options)
{
	for (int part = 0; part < DIFF_PARTS; part++) {
		scoped(sheet) struct sheet sheet =
			sheet_of_part(diff, part, options->top ?: SIZE_MAX);

		if (strcmp(kinds[part].name, options->table ?: "totals") == 0)
			csv_write_sheet(out, &sheet);
	}
}

bool diff_has_format(const struct report_format *format)
{
	return !format->is_binary && format != &chrome_format;
}

int diff_write(FILE *out, const struct report_format *format, const struct diff *diff,
	       const struct report_options *options, struct error *err)
{
	if (format == &folded_format)
		return write_folded(out, diff, options, err);
	if (format == &json_format)
		write_json(out, diff, options);
	else if (format == &html_format)
		write_html(out, diff, options);
	else if (format == &csv_format)
		write_csv(out, diff, options);
	else
		write_for_reading(out, diff, options, format == &markdown_format);
	return 0;
}
