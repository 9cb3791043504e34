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

struct merged_row {
	const struct cell *cells;
	double weight;
	uint32_t stack;
};

static int compare_rows(const void *left, const void *right)
{
	const struct merged_row *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->cells, b->cells);
}

static struct cell **find_namesake(struct table *firsts, const struct sheet *sheet,
				   const struct cell *cells)
{
	scoped(vec) vec(char) key = {};

	for (size_t i = 0; i < sheet->width; i++) {
		if (sheet->kind->columns[i].unit == UNIT_TEXT)
			vec_append(&key, cells[i].text, strlen(cells[i].text) + 1);
	}
	return table_get_bytes(firsts, key.items, key.count, sizeof(void *));
}

static void merge_rows(struct sheet *sheet, size_t max_rows)
{
	scoped(vec) vec(struct merged_row) rows = {};
	scoped(memory) struct cell *cells = sheet->cells.items;
	scoped(table) struct table firsts = {};
	size_t weighed = 0;

	while (sheet->kind->columns[weighed].unit == UNIT_TEXT)
		weighed++;
	for (size_t row = 0; row < sheet->stacks.count; row++) {
		struct cell *added = &cells[row * sheet->width],
			    **first = find_namesake(&firsts, sheet, added);

		for (size_t i = 0; *first && i < sheet->width; i++)
			(*first)[i].number += added[i].number;
		if (!*first)
			vec_push(&rows, { *first = added, .stack = sheet->stacks.items[row] });
	}
	vec_for_each(row, &rows)
		row->weight = fmax(row->cells[weighed].number, -1);
	vec_sort(&rows, compare_rows);
	sheet->cells = (typeof(sheet->cells)){};
	sheet->stacks.count = 0;
	sheet->max_rows = max_rows;
	vec_for_each(row, &rows) {
		if (sheet_has_room(sheet))
			sheet_add(sheet, row->stack, row->cells, sheet->width);
	}
}

struct sheet sheet_of(const struct sheet_kind *kind, const struct profile *profile, size_t max_rows)
{
	struct sheet sheet = { kind, profile, kind->merges ? SIZE_MAX : max_rows,
			       kind->source ? profile_source(profile, kind->source)->status
					    : STATUS_EXACT };

	while (kind->columns[sheet.width].key)
		sheet.width++;
	if (kind->fill && sheet.status < STATUS_UNAVAILABLE)
		kind->fill(&sheet);
	if (kind->merges)
		merge_rows(&sheet, max_rows);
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

void sheet_print(FILE *out, const struct sheet *sheet, size_t max_columns)
{
	for (size_t i = 0; i <= sheet->stacks.count; i++) {
		scoped(memory) char *line = sheet_line(sheet, i - 1, max_columns);

		fprintf(out, "%s\n", line);
	}
}
