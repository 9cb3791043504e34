/* Markdown, short enough for a pull request. */
#include "base/shorten.h"
#include "report/report.h"

#define MIN_ROWS 3
#define MAX_ROWS 10
#define MAX_NAME_COLUMNS 120

/* A zero-width space keeps a name from mentioning a person or an issue. */
static void write_text(FILE *out, const char *text)
{
	scoped(memory) char *shown = text_printable(text, SIZE_MAX);

	for (const char *at = shown; *at; at++) {
		if (strchr("\\`*_[]<>|&~$", *at) || starts_with(at, ":/") ||
		    (*at == '.' && at - shown >= 3 && starts_with(at - 3, "www")))
			fprintf(out, "&#%d;", *at);
		else
			fprintf(out, strchr("@#", *at) ? "%c&#8203;" : "%c", *at);
	}
}

/* The fence is longer than any run of backquotes within. */
static void write_code(FILE *out, const char *text)
{
	scoped(memory) char *shown = text_shorten(text, MAX_NAME_COLUMNS);
	char fence[MAX_NAME_COLUMNS + 2] = "`";
	const char *space = strchr(shown, '`') ? " " : "";

	while (strlen(fence) <= MAX_NAME_COLUMNS && strstr(shown, fence))
		fence[strlen(fence)] = '`';
	if (!*shown)
		return;
	fprintf(out, "%s%s", fence, space);
	for (const char *at = shown; *at; at++)
		fprintf(out, *at == '|' ? "\\%c" : "%c", *at == '\\' && at[1] == '|' ? '/' : *at);
	fprintf(out, "%s%s", space, fence);
}

static bool is_shown(const struct sheet_column *column)
{
	return !column->column.is_detail && !column->is_empty;
}

static void write_row(FILE *out, const struct sheet *sheet, const struct sheet_row *row)
{
	vec_for_each(column, &sheet->columns) {
		const struct cell *cell = &row->cells[column - sheet->columns.items];

		if (!is_shown(column))
			continue;
		fputs("| ", out);
		if (cell->text)
			write_code(out, cell->text);
		else
			fputs(figure_of((double)cell->number, cell->unit).text, out);
		fputc(' ', out);
	}
}

/* The status is in the caption if the rows share it, and else in a column. */
static void write_table(FILE *out, const struct sheet *sheet, const char *heading)
{
	scoped(memory) char *rule = xstrdup("");
	bool is_mixed = false;

	vec_for_each(row, &sheet->rows)
		is_mixed |= row->status != sheet->status;
	if (sheet->status != STATUS_EXACT && !is_mixed)
		fprintf(out, "\n%s (%s):\n", sheet->view.title, status_name(sheet->status));
	else if (strcmp(sheet->view.title, heading ?: "") != 0)
		fprintf(out, "\n%s:\n", sheet->view.title);
	fputc('\n', out);
	vec_for_each(column, &sheet->columns) {
		if (!is_shown(column))
			continue;
		fprintf(out, "| %s ", column->column.title);
		rule = reconcat(rule, rule, column->is_text ? "| --- " : "| --: ", NULL);
	}
	fprintf(out, is_mixed ? "| Status |\n%s| --- |\n" : "|\n%s|\n", rule);
	vec_for_each(row, &sheet->rows) {
		write_row(out, sheet, row);
		fprintf(out, is_mixed ? "| %s |\n" : "|\n", status_name(row->status));
	}
	if (sheet->omitted)
		fprintf(out, "\nAnd %s more.\n", figure_count(sheet->omitted).text);
}

static void write_sentence(FILE *out, const char *sentence)
{
	scoped(memory) char *copy = xstrdup(sentence + strspn(sentence, " "));
	char *rest = copy;

	fputs("- ", out);
	if (strchr(rest, '\t')) {
		write_code(out, strsep(&rest, "\t"));
		fputc(' ', out);
	}
	for (char *line; (line = strsep(&rest, "\n"));) {
		write_text(out, line);
		fputs(rest ? "  \n  " : "\n", out);
	}
}

/* heading is the section's, if it has just been written. */
static void write_sheet(FILE *out, const struct sheet *sheet, const char *heading)
{
	if (sheet->rows.count && !sheet->view.sentence) {
		write_table(out, sheet, heading);
		return;
	}
	fputc('\n', out);
	if (!sheet->rows.count)
		write_sentence(out, sheet->view.if_empty ?: "no rows");
	vec_for_each(row, &sheet->rows) {
		if (row->sentence)
			write_sentence(out, row->sentence);
	}
}

/* It has every table, with about twice the rows that text has. */
static void write_section(FILE *out, const struct document *document,
			  const struct document_section *section,
			  const struct report_options *options)
{
	const char *heading = section->title;

	for (const struct view *view = section->views; view->rows; view++) {
		size_t rows = view->name ? MIN(MAX(2 * view->summary_rows, MIN_ROWS), MAX_ROWS)
					 : view->summary_rows;
		scoped(sheet) struct sheet sheet =
			sheet_of(document, view, report_audience(options), options->top ?: rows);

		if (!sheet.rows.count && !view->if_empty)
			continue;
		if (heading)
			fprintf(out, "\n## %s\n", heading);
		write_sheet(out, &sheet, heading);
		heading = NULL;
	}
}

static int write_markdown(FILE *out, const struct document *document,
			  const struct report_options *options, struct error *err)
{
	if (options->table) {
		scoped(sheet) struct sheet sheet = {};
		int result = report_table(&sheet, document, options, FOR_PEOPLE, err);

		if (!result)
			write_sheet(out, &sheet, NULL);
		return result;
	}
	if (document->kind) {
		fprintf(out, "# %s: ", document->kind);
		write_text(out, document->title);
		fputc('\n', out);
	}
	vec_for_each(section, &document->sections)
		write_section(out, document, section, options);
	return 0;
}

const struct report_format markdown_format = { "markdown", ".md", write_markdown };
