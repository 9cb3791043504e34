#include "report/sheet.h"

#define FIGURE_COLUMNS 10
#define MIN_NAME_COLUMNS 12

const struct sheet_kind *sheet_kind_named(const char *name)
{
	const struct sheet_kind *const *kind = sheet_kinds;

	while (*kind && strcmp((*kind)->name, name) != 0)
		kind++;
	return *kind;
}

struct sheet sheet_of(const struct sheet_kind *kind, const struct profile *profile, size_t max_rows)
{
	struct sheet sheet = { kind, profile, max_rows,
			       kind->source ? profile_source(profile, kind->source)->status
					    : STATUS_EXACT };

	while (kind->columns[sheet.width].key)
		sheet.width++;
	if (kind->fill && sheet.status < STATUS_UNAVAILABLE)
		kind->fill(&sheet);
	return sheet;
}

void sheet_cleanup(struct sheet *sheet)
{
	vec_for_each(text, &sheet->texts)
		free(*text);
	vec_free(&sheet->texts);
	vec_free(&sheet->cells);
	vec_free(&sheet->stacks);
}

bool sheet_has_room(struct sheet *sheet)
{
	sheet->omitted += sheet->stacks.count >= sheet->max_rows;
	return sheet->stacks.count < sheet->max_rows;
}

void sheet_add(struct sheet *sheet, uint32_t stack, const struct cell *cells, size_t count)
{
	for (size_t i = 0; i < sheet->width; i++)
		vec_push(&sheet->cells, i < count ? cells[i] : (struct cell){ NAN, "" });
	vec_push(&sheet->stacks, stack);
}

const char *sheet_keep(struct sheet *sheet, char *text)
{
	return *vec_push(&sheet->texts, text);
}

struct figure sheet_figure(double number, enum unit unit)
{
	uint64_t size = isfinite(number) ? (uint64_t)MIN(round(fabs(number)), 0x1p63) : 0;
	struct figure figure = { "-" }, whole;

	if (!isfinite(number))
		return figure;
	whole = unit == UNIT_NS	     ? figure_duration(size)
		: unit == UNIT_BYTES ? figure_bytes(size)
				     : figure_count(size);
	if (unit == UNIT_SHARE)
		return figure_percent(number, 1);
	if (unit == UNIT_REAL || unit == UNIT_ID)
		snprintf(figure.text, sizeof(figure.text), "%.*f",
			 unit == UNIT_ID || fabs(number) >= 100 ? 0
			 : fabs(number) >= 10			? 1
								: 2,
			 number);
	else
		snprintf(figure.text, sizeof(figure.text), "%s%.30s", number < 0 && size ? "-" : "",
			 whole.text);
	return figure;
}

char *sheet_line(const struct sheet *sheet, size_t row, size_t max_columns)
{
	scoped(memory) char *figures = xstrdup("");
	scoped(memory) char *names = xstrdup("");
	scoped(memory) char *shown = NULL;

	for (size_t i = 0; i < sheet->width; i++) {
		const struct column *column = &sheet->kind->columns[i];
		const struct cell *cell = row == SIZE_MAX ? &(struct cell){ NAN, column->title }
							  : &sheet_row(sheet, row)[i];
		char figure[48];

		if (column->is_detail)
			continue;
		if (column->unit == UNIT_TEXT) {
			names = reconcat(names, names, *names && *cell->text ? "  " : "",
					 cell->text, NULL);
			continue;
		}
		snprintf(figure, sizeof(figure), "%*s ", FIGURE_COLUMNS,
			 row == SIZE_MAX ? column->title
					 : sheet_figure(cell->number, column->unit).text);
		figures = reconcat(figures, figures, figure, NULL);
	}
	shown = text_printable(
		names, MAX(max_columns - MIN(strlen(figures) + 1, max_columns), MIN_NAME_COLUMNS));
	return concat(figures, " ", shown, NULL);
}
