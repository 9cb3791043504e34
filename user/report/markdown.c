/* Markdown, short enough for a pull request. */
#include "report/layouts.h"
#include "report/notes.h"

#define ROWS 10
#define MAX_NAME_COLUMNS 120

/* A zero-width space keeps a name from mentioning a person or an issue. */
void markdown_write_text(FILE *out, const char *text)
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
	scoped(memory) char *shown = text_printable(text, MAX_NAME_COLUMNS);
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

/* Row -2 is the heading, and -1 the rule below it. */
static void write_row(FILE *out, const struct sheet *sheet, ssize_t row)
{
	for (size_t i = 0; i < sheet->width; i++) {
		const struct column *column = &sheet->kind->columns[i];

		if (column->is_detail)
			continue;
		fputs("| ", out);
		if (row < 0)
			fputs(row == -2 ? column->title : column->unit ? "--:" : "---", out);
		else if (column->unit == UNIT_TEXT)
			write_code(out, sheet_row(sheet, row)[i].text);
		else
			fputs(sheet_figure(sheet_row(sheet, row)[i].number, column->unit).text,
			      out);
		fputc(' ', out);
	}
	fputs("|\n", out);
}

void markdown_write_sheet(FILE *out, const struct sheet *sheet)
{
	if (!sheet->stacks.count)
		return;
	fprintf(out, sheet->status ? "\n## %s (%s)\n\n" : "\n## %s\n\n", sheet->kind->title,
		status_name(sheet->status));
	for (ssize_t row = -2; row < (ssize_t)sheet->stacks.count; row++)
		write_row(out, sheet, row);
	if (sheet->omitted)
		fprintf(out, "\nAnd %s more.\n", figure_count(sheet->omitted).text);
}

static void write_findings(FILE *out, const struct profile *profile,
			   const struct report_options *options)
{
	fputs(profile->findings.count ? "\n## Findings\n\n"
				      : "\n## Findings\n\nNothing stands out.\n",
	      out);
	for (size_t i = 0; i < report_rows(options, profile->findings.count, ROWS); i++) {
		const struct finding *finding = &profile->findings.items[i];
		scoped(memory) char *place = report_finding_place(profile, finding);

		fprintf(out, "%zu. **%s** `%s`, up to %s (%s, %s): ", i + 1,
			severity_names[finding->severity], finding_rules[finding->type].name,
			report_finding_gain(finding).text, figure_percent(finding->share, 1).text,
			status_name(finding->status));
		markdown_write_text(out, finding->summary);
		fputs(*place ? ". At " : "", out);
		write_code(out, place);
		fputs(". ", out);
		markdown_write_text(out, finding->suggestion);
		fputc('\n', out);
	}
}

static int write_markdown(FILE *out, const struct profile *profile,
			  const struct report_options *options, struct error *err)
{
	static const char *const names[] = { "ranks", "ops",   "functions", "python_lines", "pools",
					     "leaks", "waits", "threads",   "files",	    "gpu" };
	scoped(notes) note_vec notes = notes_of(profile);

	fputs("# opscope: ", out);
	markdown_write_text(out, report_title(profile, options));
	fprintf(out, "\n\n%s recorded.\n", figure_duration(profile->duration_ns).text);
	write_findings(out, profile, options);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		scoped(sheet) struct sheet sheet =
			sheet_of(sheet_kind_named(names[i]), profile, options->top ?: ROWS);

		markdown_write_sheet(out, &sheet);
	}
	fputs("\n## Quality\n\n", out);
	vec_for_each(note, &notes) {
		fputs("- ", out);
		write_code(out, note->topic);
		fputs(": ", out);
		markdown_write_text(out, note->text);
		fputc('\n', out);
	}
	return 0;
}

const struct report_format markdown_format = { .name = "markdown",
					       .extension = ".md",
					       .write = write_markdown };
