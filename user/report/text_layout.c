#include "analysis/quality.h"
#include "base/shorten.h"
#include "report/text.h"

#define GAP "  "
#define MIN_FIGURE_COLUMNS 6
#define MIN_NAME_COLUMNS 12
#define LABEL_COLUMNS 10

struct slot {
	size_t column;
	size_t width;
	bool is_text;
};

typedef vec(struct slot) slot_vec;

void lines_cleanup(line_vec *lines)
{
	vec_for_each(line, lines)
		free(*line);
	vec_free(lines);
}

void text_print(FILE *out, line_vec *lines, const char *indent)
{
	vec_for_each(line, lines)
		fprintf(out, "%s%s\n", indent, *line);
	lines_cleanup(lines);
}

/* row is NULL for the heading. */
static char *words_of(const struct sheet *sheet, const struct sheet_row *row, size_t column,
		      size_t max_columns)
{
	scoped(memory) char *words = row ? cell_words(&row->cells[column])
					 : xstrdup(sheet->columns.items[column].column.title);

	return text_shorten(words, max_columns);
}

/* The heading gives the sheet's status, and a row its own if that is worse. */
static char *mark_of(const struct sheet *sheet, const struct sheet_row *row)
{
	enum status status = row ? row->status : sheet->status;

	if (status == (row ? sheet->status : STATUS_EXACT))
		return xstrdup("");
	return string_printf(" (%s)", status_name(status));
}

static void add_slots(slot_vec *slots, const struct sheet *sheet, bool of_texts, size_t max_columns)
{
	for (size_t i = 0; i < sheet->columns.count; i++) {
		const struct sheet_column *column = &sheet->columns.items[i];
		struct slot slot = { i, of_texts ? 0 : MIN_FIGURE_COLUMNS, of_texts };

		if (column->column.is_detail || column->is_empty || column->is_text != of_texts)
			continue;
		slot.width = MAX(slot.width, strlen(column->column.title));
		vec_for_each(row, &sheet->rows) {
			scoped(memory) char *words = words_of(sheet, row, i, max_columns);

			slot.width = MAX(slot.width, text_columns(words));
		}
		vec_push(slots, slot);
	}
}

/* The widest column of names gives way, until the table fits or none can. */
static void narrow(slot_vec *slots, size_t max_columns)
{
	size_t used = 0;

	vec_for_each(slot, slots)
		used += slot->width + (used ? strlen(GAP) : 0);
	for (; used > max_columns; used--) {
		struct slot *widest = NULL;

		vec_for_each(slot, slots) {
			if (slot->is_text &&
			    slot->width > (widest ? widest->width : MIN_NAME_COLUMNS))
				widest = slot;
		}
		if (!widest)
			return;
		widest->width--;
	}
}

/* The last name has the rest of the line, less what a mark of status takes. */
static char *line_of(const struct sheet *sheet, const struct sheet_row *row, const slot_vec *slots,
		     size_t max_columns)
{
	scoped(memory) char *mark = mark_of(sheet, row);
	char *line = xstrdup("");

	vec_for_each(slot, slots) {
		bool is_last_name = slot->is_text && slot == vec_last(slots);
		size_t used = MIN(text_columns(line) + strlen(GAP) + strlen(mark), max_columns);
		size_t width =
			is_last_name ? MAX(max_columns - used, MIN_NAME_COLUMNS) : slot->width;
		scoped(memory) char *words = words_of(sheet, row, slot->column, width);
		scoped(memory) char *padding =
			string_printf("%*s", (int)(width - MIN(text_columns(words), width)), "");

		line = reconcat(line, line, slot == slots->items ? "" : GAP,
				slot->is_text ? words : padding, slot->is_text ? padding : words,
				NULL);
	}
	for (size_t length = strlen(line); length && line[length - 1] == ' '; length--)
		line[length - 1] = '\0';
	return reconcat(line, line, mark, NULL);
}

void text_add_table(line_vec *lines, const struct sheet *sheet, size_t max_columns)
{
	scoped(vec) slot_vec slots = {};
	scoped(memory) char *mark = mark_of(sheet, NULL);

	add_slots(&slots, sheet, false, max_columns);
	add_slots(&slots, sheet, true, max_columns);
	if (slots.count && vec_last(&slots)->is_text) {
		struct slot *last = vec_last(&slots);

		last->width =
			MAX(last->width,
			    strlen(sheet->columns.items[last->column].column.title) + strlen(mark));
	}
	narrow(&slots, max_columns);
	vec_push(lines, line_of(sheet, NULL, &slots, max_columns));
	vec_for_each(row, &sheet->rows)
		vec_push(lines, line_of(sheet, row, &slots, max_columns));
}

void text_add_wrapped(line_vec *lines, const char *text, size_t max_columns)
{
	scoped(memory) char *copy = xstrdup(text);
	char *rest = copy;
	const char *label = strchr(text, '\t') ? strsep(&rest, "\t") : NULL;
	int margin = label ? LABEL_COLUMNS + 1 : (int)strspn(text, " ");
	char **line = NULL;

	for (char *paragraph; (paragraph = strsep(&rest, "\n"));) {
		/* A label sets the lines apart enough. Without one, those after the first hang. */
		int hanging = label ? margin : margin + 2;
		bool is_bare = true;

		line = vec_push(lines, line ? string_printf("%*s", hanging, "")
					    : string_printf("%-*s%s", margin - !!label, label ?: "",
							    label ? " " : ""));
		for (char *word; (word = strsep(&paragraph, " "));) {
			if (!is_bare &&
			    text_columns(*line) + 1 + text_columns(word) > max_columns) {
				line = vec_push(lines, string_printf("%*s", hanging, ""));
				is_bare = true;
			}
			*line = reconcat(*line, *line, is_bare ? "" : " ", word, NULL);
			is_bare = is_bare && !*word;
		}
	}
}
