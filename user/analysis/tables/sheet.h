/* A view of a document, with its rows worked out. It outlives the document. */
#pragma once

#include "analysis/tables/document.h"

struct cell {
	long double number; /* NAN if it is unknown, or a text */
	char *text;	    /* NULL for a number; it can be the target's, and is not printable */
	enum unit unit;
};

struct sheet_row {
	struct cell *cells;
	char *sentence;	    /* NULL if its view has none */
	enum status status; /* the worst of its figures' */
	uint32_t stack;	    /* or 0 */
	long double weight; /* to sort by */
	size_t arrival;
};

struct sheet_column {
	struct column column;
	bool is_text;
	bool is_empty; /* in every row, so that people need not see it */
};

struct sheet {
	struct view view; /* but for its columns */
	vec(struct sheet_column) columns;
	vec(struct sheet_row) rows;
	size_t omitted; /* the rows that it would have for programs, and with no limit */
	/* The best of its rows', so that a format need only mark the rows that are worse. */
	enum status status;
	const char *reason; /* why nothing was measured, or NULL; it lasts as the profile does */
};

struct sheet sheet_of(const struct document *document, const struct view *view,
		      enum audience audience, size_t max_rows);
void sheet_cleanup(struct sheet *sheet);

/* As people read it, but not made printable. The caller frees it. */
char *cell_words(const struct cell *cell);
