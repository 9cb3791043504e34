/*
 * A document is everything that a report, a diff or a sweep has to say: a tree of fields, and views
 * that cut tables and sentences from the tree. The analysis fills it, and each format writes it
 * without knowing what it is about. JSON is the tree itself.
 */
#pragma once

#include <math.h>
#include <obstack.h>

#include "base/text.h"
#include "capture/dictionary.h"
#include "capture/records.h"

enum unit {
	UNIT_TEXT,
	/* Whole numbers. An id, such as a pid, is a name and not a measurement. */
	UNIT_ID,
	UNIT_COUNT,
	UNIT_NS,
	UNIT_BYTES,
	/* Fractions. */
	UNIT_SHARE,
	UNIT_REAL,
	/* The rest are not figures. */
	UNIT_FLAG,
	UNIT_STACK, /* its number is the stack's id */
	UNIT_GROUP, /* of fields with keys */
	UNIT_LIST,  /* of fields without */
};

/* Who a row, or one figure of it, is shown to. Each audience also sees what those before it see. */
enum audience {
	FOR_SUMMARY,  /* text and Markdown, by default */
	FOR_PEOPLE,   /* the same with --top, HTML and `top` */
	FOR_PROGRAMS, /* JSON and CSV */
};

struct document;
struct field;
struct profile;

typedef void row_filler(struct field *row, const void *item);
/* Returns a name for the id, which the caller frees. */
typedef char *labeler(const struct profile *profile, uint32_t id);

struct field {
	long double number; /* holds any uint64_t exactly */
	const char *key;    /* NULL in a list */
	const char *text;   /* of what was not measured, the reason if there is one */
	enum unit unit;
	bool is_null;
	bool skips_json; /* it is for views, and repeats what JSON has in another form */
	bool is_ranked;	 /* a list with the most important first, which --top cuts */
	enum audience audience;
	const char *headline; /* the name under which a single figure leads a report */

	/* A new field takes these two from its parent, and a list's rows take the third too. */
	enum status status;
	const void *context;  /* for a row_filler */
	const char *sentence; /* that words a row, in place of its view's; see sentence.h */

	struct document *document;
	struct field *parent, *first, *last, *next;
	size_t index; /* among its siblings */
	size_t count; /* of its children */

	/* The text of put_label(), or the rows of put_table(), are made only when they are read. */
	labeler *label;
	row_filler *fill;
	const char *items;
	size_t item_bytes; /* 0 if the items are pointers */
};

/* Keys are CSV's columns, and so an interface: only add, at the end. */
struct column {
	const char *key;   /* NULL past the last */
	const char *title; /* NULL for STATUS_COLUMN */
	bool is_detail;	   /* left out where room is short */
	const char *path;  /* of its field, if that is not its key; see field_find() */
};

#define COLUMNS(...) ((const struct column[]){ __VA_ARGS__, {} })
#define DETAIL true
/* In braces: the worst status of a row's figures. CSV ends with it, unless a view places it. */
#define STATUS_COLUMN "status", NULL, DETAIL

/* What it means if a figure in a column of changes is above 0. */
enum rise {
	RISE_IS_WORSE, /* as of time and memory */
	RISE_IS_BETTER,
	RISE_IS_NEITHER,
};

/* A view with a name and columns is a table in every format. One without is only sentences. */
struct view {
	const char *name; /* for --table */
	const char *title;
	const char *rows;    /* a path, in which * is each row of a list or member of a group */
	size_t summary_rows; /* how many the text report has by default */
	const struct column *columns;
	const char *sentence;  /* for each row, which text and Markdown prefer to the columns */
	const char *if_empty;  /* what to say if there is no row */
	const char *sort_key;  /* the column to sort by, the greatest first */
	bool sums_namesakes;   /* rows whose texts are the same become one; needs sort_key */
	bool is_whole;	       /* --top does not cut it */
	bool is_never_refused; /* if not measured, it is empty, as it was in 0.1.0 */
	enum rise rise;
};

#define VIEWS(...) ((const struct view[]){ __VA_ARGS__, {} })

struct document_section {
	const char *name;
	const char *title;
	const struct view *views; /* up to one with no rows */
};

/* A capture from its first step to its last, and 1 over the number of those. */
struct scaled_profile {
	const struct profile *profile;
	double scale;
};

struct document {
	const char *kind;  /* such as "opscope diff", or NULL for no heading */
	const char *title; /* it may be the target's text */
	const char *default_table;
	struct field *root;
	vec(struct document_section) sections;

	/* For the ids in fields. Both are NULL in a document that has none. */
	const struct profile *profile;
	const struct dictionary *dictionary;
	const struct profile *baseline;	   /* a diff's earlier profile */
	struct scaled_profile per_step[2]; /* of `profile` and `baseline`, if a diff is by step */
	struct obstack arena;
};

/* The root begins with JSON's `schema`. The document must not move afterwards. */
void document_init(struct document *document);
/* A zeroed one needs none. */
void document_cleanup(struct document *document);
/* The copy lasts as long as the document, or as the row of put_table() that is being filled. */
void *document_copy(struct document *document, const void *bytes, size_t size_bytes);
#define document_copy_vec(document, v) \
	document_copy(document, (v)->items, (v)->count *vec_item_bytes(v))

/* A field that knows its parent, but is not among its children. */
struct field *field_new(const struct field *parent, const char *key, enum unit unit);
/* The same, as the last of them. put.h has a shorter way for each unit. */
struct field *field_append(struct field *parent, const char *key, enum unit unit);

/* Returns NULL if no table has that name. */
const struct view *document_table(const struct document *document, const char *name);

/*
 * Follows keys joined by dots, up to any *. The first is sought in scope, then in its parent, and
 * so on to the root. Gives the null field that is in the way, if one is, or NULL for a wrong path.
 */
struct field *field_find(const struct field *scope, const char *path);
/* The keys from the root to it, joined by dots. The caller frees it. */
char *field_path(const struct field *field);

/* A row of put_table() lasts only until the next is asked for. */
struct field *field_next(const struct field *parent, struct field *previous);
#define field_for_each(child, parent)                                    \
	for (struct field * (child) = field_next(parent, NULL); (child); \
	     (child) = field_next(parent, child))

/* Visits each field that the path leads to. Returning false skips the rest of that list. */
typedef bool field_visitor(void *context, const struct field *field);
void field_visit(const struct field *from, const char *path, field_visitor *visit, void *context);

/* Of a field of UNIT_TEXT. It is empty for a null one. The caller frees it. */
char *field_text(const struct field *field);

static inline bool unit_is_figure(enum unit unit)
{
	return unit >= UNIT_COUNT && unit <= UNIT_REAL;
}

static inline bool unit_is_whole(enum unit unit)
{
	return unit >= UNIT_ID && unit <= UNIT_BYTES;
}

const char *unit_name(enum unit unit);
/* For people. What is unknown is a dash. */
struct figure figure_of(double number, enum unit unit);
