#include "analysis/tables/sheet.h"

#include <assert.h>

#include "analysis/quality.h"
#include "analysis/tables/sentence.h"

struct filling {
	struct sheet *sheet;
	enum audience audience;
	size_t max_rows;
	struct table namesakes; /* the place of each row plus one, by its texts */
};

static void row_release(const struct sheet *sheet, struct sheet_row *row)
{
	for (size_t i = 0; i < sheet->columns.count; i++)
		free(row->cells[i].text);
	free(row->cells);
	free(row->sentence);
}

static struct sheet_row read_row(const struct sheet *sheet, const struct field *source,
				 enum audience audience)
{
	struct sheet_row row = { xcalloc(sheet->columns.count, sizeof(struct cell)),
				 .arrival = sheet->rows.count };
	const struct field *stack = field_find(source, "stack");

	for (size_t i = 0; i < sheet->columns.count; i++) {
		const struct column *column = &sheet->columns.items[i].column;
		const struct field *field = field_find(source, column->path ?: column->key);

		row.cells[i] = (struct cell){ NAN };
		if (!column->title)
			continue;
		assert(field && "a column names a field that its rows lack");
		row.cells[i].unit = field->unit;
		if (field->unit == UNIT_TEXT)
			row.cells[i].text = field_text(field);
		else if (field->audience <= audience)
			row.cells[i].number = field->number;
		if (unit_is_figure(field->unit) && !field->is_null)
			row.status = MAX(row.status, field->status);
	}
	row.stack = stack && !stack->is_null ? (uint32_t)stack->number : 0;
	return row;
}

/* Returns whether an earlier row has the same texts, and has taken this one in. */
static bool add_to_namesake(struct filling *filling, const struct sheet_row *row)
{
	struct sheet *sheet = filling->sheet;
	scoped(vec) vec(char) key = {};
	struct sheet_row *first;
	size_t *place;

	for (size_t i = 0; i < sheet->columns.count; i++) {
		if (row->cells[i].text)
			vec_append(&key, row->cells[i].text, strlen(row->cells[i].text) + 1);
	}
	place = table_get_bytes(&filling->namesakes, key.items, key.count, sizeof(*place));
	if (!*place) {
		*place = sheet->rows.count + 1;
		return false;
	}
	first = &sheet->rows.items[*place - 1];
	first->status = MAX(first->status, row->status);
	for (size_t i = 0; i < sheet->columns.count; i++) {
		if (!row->cells[i].text)
			first->cells[i].number += row->cells[i].number;
	}
	return true;
}

static bool add_row(void *context, const struct field *source)
{
	struct filling *filling = context;
	struct sheet *sheet = filling->sheet;
	const struct view *view = &sheet->view;
	struct sheet_row row;

	if (sheet->rows.count >= filling->max_rows && !view->sort_key) {
		sheet->omitted += source->parent->count - source->index;
		return false;
	}
	if (source->audience > filling->audience) {
		sheet->omitted++;
		return true;
	}
	row = read_row(sheet, source, filling->audience);
	if (view->sentence && filling->audience < FOR_PROGRAMS)
		row.sentence = sentence_of_row(source, view->sentence);
	if ((!row.sentence && !sheet->columns.count) ||
	    (view->sums_namesakes && add_to_namesake(filling, &row)))
		row_release(sheet, &row);
	else
		vec_push(&sheet->rows, row);
	return true;
}

static int compare_rows(const void *left, const void *right)
{
	const struct sheet_row *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->arrival, b->arrival);
}

static void sort_and_cut(struct sheet *sheet, size_t max_rows)
{
	size_t column = 0;

	while (strcmp(sheet->columns.items[column].column.key, sheet->view.sort_key) != 0)
		column++;
	vec_for_each(row, &sheet->rows)
		row->weight = isnan(row->cells[column].number) ? -1 : row->cells[column].number;
	vec_sort(&sheet->rows, compare_rows);
	for (; sheet->rows.count > max_rows; sheet->rows.count--, sheet->omitted++)
		row_release(sheet, vec_last(&sheet->rows));
}

static void finish_row(struct sheet *sheet, struct sheet_row *row)
{
	sheet->status = row == sheet->rows.items ? row->status : MIN(sheet->status, row->status);
	for (size_t i = 0; i < sheet->columns.count; i++) {
		struct sheet_column *column = &sheet->columns.items[i];
		struct cell *cell = &row->cells[i];

		if (!column->column.title) {
			cell->text = xstrdup(status_name(row->status));
			continue;
		}
		column->is_text = cell->text;
		column->is_empty &= cell->text ? !*cell->text : isnan(cell->number);
	}
}

struct sheet sheet_of(const struct document *document, const struct view *view,
		      enum audience audience, size_t max_rows)
{
	const struct field *holder = field_find(document->root, view->rows);
	struct sheet sheet = { *view };
	struct filling filling = { &sheet, audience, view->is_whole ? SIZE_MAX : max_rows };
	bool has_status = !view->columns;

	sheet.view.columns = NULL;
	for (const struct column *column = view->columns; column && column->key; column++) {
		vec_push(&sheet.columns, { *column, .is_empty = true });
		has_status |= strcmp(column->key, "status") == 0;
	}
	if (!has_status)
		vec_push(&sheet.columns, { { STATUS_COLUMN }, .is_empty = true });
	if (holder && (holder->is_null || holder->text) && holder->status >= STATUS_UNAVAILABLE &&
	    !view->is_never_refused) {
		sheet.status = holder->status;
		sheet.reason = holder->text;
	}
	field_visit(document->root, view->rows, add_row, &filling);
	table_clear(&filling.namesakes);
	if (view->sort_key)
		sort_and_cut(&sheet, filling.max_rows);
	vec_for_each(row, &sheet.rows)
		finish_row(&sheet, row);
	return sheet;
}

void sheet_cleanup(struct sheet *sheet)
{
	vec_for_each(row, &sheet->rows)
		row_release(sheet, row);
	vec_free(&sheet->rows);
	vec_free(&sheet->columns);
}

char *cell_words(const struct cell *cell)
{
	return xstrdup(cell->text ?: figure_of((double)cell->number, cell->unit).text);
}
