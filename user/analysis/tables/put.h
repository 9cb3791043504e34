/*
 * Filling a document. Each function appends a field to a group or a list, and returns it. Keys are
 * JSON's, and so an interface: only add. Keys and texts are not copied.
 */
#pragma once

#include "analysis/tables/document.h"

#define put_group(parent, key) field_append(parent, key, UNIT_GROUP)
#define put_list(parent, key) field_append(parent, key, UNIT_LIST)
#define put_row(list) put_group(list, NULL)
struct field *put_null(struct field *parent, const char *key);
/* Makes the field null. A table of it is then refused, with the reason. */
void field_set_absent(struct field *field, const char *reason);
#define put_absent(parent, key, reason) field_set_absent(put_null(parent, key), reason)

/* What is not finite is null. */
struct field *put_number(struct field *parent, const char *key, enum unit unit, long double number);
#define put_id(parent, key, number) put_number(parent, key, UNIT_ID, number)
#define put_count(parent, key, number) put_number(parent, key, UNIT_COUNT, number)
#define put_ns(parent, key, number) put_number(parent, key, UNIT_NS, number)
#define put_bytes(parent, key, number) put_number(parent, key, UNIT_BYTES, number)
#define put_share(parent, key, number) put_number(parent, key, UNIT_SHARE, number)
#define put_real(parent, key, number) put_number(parent, key, UNIT_REAL, number)
#define put_flag(parent, key, is_set) put_number(parent, key, UNIT_FLAG, (bool)(is_set))
/* For the group's "stack". */
#define put_stack(parent, stack) put_number(parent, "stack", UNIT_STACK, stack)

#define IF_KNOWN(is_known, number) ((is_known) ? (long double)(number) : NAN)
/* For a figure in which 0 stands for unknown. */
#define NONZERO(number) IF_KNOWN(number, number)
#define RATIO(part, whole) ((double)(part) / (double)(whole))

/* NULL and the empty text are null. */
struct field *put_text(struct field *parent, const char *key, const char *text);
/* The same, but it takes over a text that was allocated. */
struct field *put_owned(struct field *parent, const char *key, char *text);
/* The same for a string of the dictionary. */
struct field *put_string(struct field *parent, const char *key, uint32_t id);
/* A text for views alone, which is costly and so made only if one shows it. */
struct field *put_label(struct field *parent, const char *key, labeler *label, uint32_t id);

/* Names the status, and gives it to the group, and so to the fields that are put after it. */
void put_status(struct field *group, const char *key, enum status status);

/* Adds function, module, file and line to the group. */
void put_frame_members(struct field *group, const struct frame *frame);
/* A group of those, or null for frame 0. */
void put_frame(struct field *parent, const char *key, uint32_t frame);

/*
 * A ranked list with a row for each item of a vec, which must outlast the document. fill gets the
 * item itself, whether the vec holds items or pointers to them.
 */
#define put_table(parent, key, fill, v)                      \
	put_items(parent, key, fill, (v)->items, (v)->count, \
		  IS_POINTER((v)->items[0]) ? 0 : vec_item_bytes(v))
#define IS_POINTER(value) (__builtin_classify_type(value) == __builtin_classify_type(NULL))
struct field *put_items(struct field *parent, const char *key, row_filler *fill, const void *items,
			size_t count, size_t item_bytes);

static inline struct field *for_views(struct field *field)
{
	field->skips_json = true;
	return field;
}

/* Keeps the row from any audience before this one, if the condition holds. */
static inline void demote_if(struct field *row, enum audience audience, bool condition)
{
	if (condition)
		row->audience = MAX(row->audience, audience);
}
