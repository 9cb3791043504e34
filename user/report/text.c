/* A document as text for a person: about a screen, unless --top asks for more. */
#include "report/text.h"

#include <ctype.h>

#include "base/shorten.h"
#include "report/report.h"

#define INDENT "  "

static void write_sheet(FILE *out, const struct sheet *sheet, bool needs_title)
{
	const struct view *view = &sheet->view;
	bool has_title = needs_title && view->title;
	const char *indent = has_title || !view->sentence ? INDENT : "";
	line_vec lines = {};

	if (!sheet->rows.count) {
		fprintf(out, "%c%s: %s\n", toupper(*view->name), view->name + 1,
			view->if_empty ?: "no rows");
		return;
	}
	if (has_title)
		fprintf(out, "%s\n", view->title);
	if (!view->sentence)
		text_add_table(&lines, sheet, TEXT_COLUMNS - strlen(indent));
	vec_for_each(row, &sheet->rows) {
		if (row->sentence)
			text_add_wrapped(&lines, row->sentence, TEXT_COLUMNS - strlen(indent));
	}
	text_print(out, &lines, indent);
}

static int write_text(FILE *out, const struct document *document,
		      const struct report_options *options, struct error *err)
{
	bool has_written = document->kind, is_new_section = false;

	if (options->table) {
		scoped(sheet) struct sheet sheet = {};
		int result = report_table(&sheet, document, options, FOR_PEOPLE, err);

		if (!result)
			write_sheet(out, &sheet, true);
		return result;
	}
	if (document->kind) {
		scoped(memory) char *title =
			text_shorten(document->title, TEXT_COLUMNS - strlen(document->kind) - 2);

		fprintf(out, "%s: %s\n", document->kind, title);
	}
	vec_for_each(section, &document->sections) {
		is_new_section |= section->title != NULL;
		for (const struct view *view = section->views; view->rows; view++) {
			scoped(sheet) struct sheet sheet = {};

			if (view->summary_rows)
				sheet = sheet_of(document, view, report_audience(options),
						 options->top ?: view->summary_rows);
			if (!sheet.rows.count && !sheet.view.if_empty)
				continue;
			fputs(is_new_section && has_written ? "\n" : "", out);
			write_sheet(out, &sheet, is_new_section);
			is_new_section = false;
			has_written = true;
		}
	}
	if (document->profile && !document->baseline && !options->top)
		fputs("`opscope report --top 20` has more rows and notes.\n", out);
	return 0;
}

const struct report_format text_format = { "text", ".txt", write_text };
