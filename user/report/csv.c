/* One table as CSV. An empty field was not measured. */
#include "report/report.h"

/* A spreadsheet runs a field that begins like a formula, unless it begins with a quote. */
static void write_name(FILE *out, const char *text)
{
	scoped(memory) char *shown = text_printable(text, SIZE_MAX);
	const char *first = shown + strspn(shown, " ");
	bool is_quoted = shown[strcspn(shown, ",;\"")];

	fputs(is_quoted ? "\"" : "", out);
	fputs(*first && strchr("=+-@", *first) ? "'" : "", out);
	for (const char *at = shown; *at; at++)
		fprintf(out, *at == '"' ? "\"%c" : "%c", *at);
	fputs(is_quoted ? "\"" : "", out);
}

static void write_cell(FILE *out, const struct cell *cell)
{
	if (cell->text)
		write_name(out, cell->text);
	else if (!isnan(cell->number) && unit_is_whole(cell->unit))
		report_write_whole(out, cell->number);
	else if (!isnan(cell->number))
		fprintf(out, "%.6Lg", cell->number);
}

static int write_csv(FILE *out, const struct document *document,
		     const struct report_options *options, struct error *err)
{
	scoped(sheet) struct sheet sheet = {};
	int result = report_table(&sheet, document, options, FOR_PROGRAMS, err);

	if (result)
		return result;
	vec_for_each(each, &sheet.columns)
		fprintf(out, "%s%c", each->column.key,
			each == vec_last(&sheet.columns) ? '\n' : ',');
	vec_for_each(row, &sheet.rows) {
		for (size_t i = 0; i < sheet.columns.count; i++) {
			write_cell(out, &row->cells[i]);
			fputc(i + 1 == sheet.columns.count ? '\n' : ',', out);
		}
	}
	return 0;
}

const struct report_format csv_format = { "csv", ".csv", write_csv };
