/* One table as CSV. An empty field was not measured. */
#include "report/layouts.h"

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

void csv_write_sheet(FILE *out, const struct sheet *sheet)
{
	const struct column *columns = sheet->kind->columns;
	bool has_status = false;

	for (size_t i = 0; i < sheet->width; i++) {
		fprintf(out, i ? ",%s" : "%s", columns[i].key);
		has_status |= strcmp(columns[i].key, "status") == 0;
	}
	fputs(has_status ? "\n" : ",status\n", out);
	for (size_t row = 0; row < sheet->stacks.count; row++) {
		for (size_t i = 0; i < sheet->width; i++) {
			const struct cell *cell = &sheet_row(sheet, row)[i];

			fputs(i ? "," : "", out);
			if (columns[i].unit == UNIT_TEXT)
				write_name(out, cell->text);
			else if (isfinite(cell->number))
				fprintf(out, columns[i].unit >= UNIT_SHARE ? "%.6g" : "%.0f",
					columns[i].unit >= UNIT_SHARE ? cell->number
								      : round(cell->number));
		}
		fprintf(out, has_status ? "\n" : ",%s\n", status_name(sheet->status));
	}
}

static int write_csv(FILE *out, const struct profile *profile, const struct report_options *options,
		     struct error *err)
{
	const char *name =
		options->table ?: (profile_measured(profile, SOURCE_OPS) ? "ops" : "functions");
	scoped(sheet) struct sheet sheet =
		sheet_of(sheet_kind_named(name), profile, options->top ?: SIZE_MAX);

	if (sheet.status >= STATUS_UNAVAILABLE)
		return error_set(
			err, -ENODATA,
			"the capture has no table of %s (%s); choose another --table, or record "
			"again",
			name, profile_source(profile, sheet.kind->source)->reason);
	csv_write_sheet(out, &sheet);
	return 0;
}

const struct report_format csv_format = { .name = "csv", .extension = ".csv", .write = write_csv };
