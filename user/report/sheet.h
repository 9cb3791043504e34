/* A table of figures, which CSV, Markdown, HTML and the terminal each lay out in their own way. */
#pragma once

#include <math.h>

#include "base/text.h"
#include "report/report.h"

enum unit {
	UNIT_TEXT,
	UNIT_ID,
	UNIT_COUNT,
	UNIT_NS,
	UNIT_BYTES,
	UNIT_SHARE,
	UNIT_REAL,
};

/* Keys are CSV's columns, and so an interface: only add, at the end. */
struct column {
	const char *key; /* NULL past the last */
	const char *title;
	enum unit unit;
	bool is_detail; /* left out where room is short */
};

struct cell {
	double number; /* NAN if it is unknown */
	const char *text;
};

struct sheet;

struct sheet_kind {
	const char *name;
	const char *title;
	enum source_id source; /* that it needs, or SOURCE_PROCESSES */
	void (*fill)(struct sheet *sheet);
	const struct column *columns;
	bool merges; /* rows that read the same are summed, and sorted by their first figure */
};

struct sheet {
	const struct sheet_kind *kind;
	const struct profile *profile;
	size_t max_rows;
	enum status status;
	size_t width;
	size_t omitted;
	vec(struct cell) cells;
	id_vec stacks; /* each row's, or 0 */
	vec(char *) texts;
};

extern const struct sheet_kind ranks_sheet;
extern const struct sheet_kind *const sheet_kinds[]; /* up to NULL */

const struct sheet_kind *sheet_kind_named(const char *name);
/* It is empty if its source measured nothing. */
struct sheet sheet_of(const struct sheet_kind *kind, const struct profile *profile,
		      size_t max_rows);
void sheet_cleanup(struct sheet *sheet);

/* Counts the row as left out, and returns false, if the sheet is full. */
bool sheet_has_room(struct sheet *sheet);
void sheet_add(struct sheet *sheet, uint32_t stack, const struct cell *cells, size_t count);
/* Takes over text, and keeps it for as long as the sheet. */
const char *sheet_keep(struct sheet *sheet, char *text);

#define SHEET_ADD(sheet, stack, ...)                                                       \
	(sheet_has_room(sheet)                                                             \
		 ? sheet_add(sheet, stack, (struct cell[]){ __VA_ARGS__ },                 \
			     sizeof((struct cell[]){ __VA_ARGS__ }) / sizeof(struct cell)) \
		 : (void)0)
#define TEXT(value)        \
	{                  \
		NAN, value \
	}
#define NUMBER(value)           \
	{                       \
		(double)(value) \
	}
#define NUMBER_IF(is_known, value)                 \
	{                                          \
		(is_known) ? (double)(value) : NAN \
	}

static inline const struct cell *sheet_row(const struct sheet *sheet, size_t row)
{
	return &sheet->cells.items[row * sheet->width];
}

/* For people. What is unknown is a dash. */
struct figure sheet_figure(double number, enum unit unit);
/* For a terminal: the figures, and then the names. row SIZE_MAX is the heading. The caller frees
 * it. */
char *sheet_line(const struct sheet *sheet, size_t row, size_t max_columns);
void sheet_print(FILE *out, const struct sheet *sheet, size_t max_columns);
