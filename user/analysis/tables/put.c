#include "analysis/tables/put.h"

#include "analysis/quality.h"

struct field *put_null(struct field *parent, const char *key)
{
	return put_number(parent, key, UNIT_GROUP, NAN);
}

void field_set_absent(struct field *field, const char *reason)
{
	field->is_null = true;
	field->status = STATUS_UNAVAILABLE;
	field->text = reason;
}

struct field *put_number(struct field *parent, const char *key, enum unit unit, long double number)
{
	struct field *field = field_append(parent, key, unit);

	field->is_null = !isfinite(number);
	field->number = field->is_null ? NAN : number;
	return field;
}

struct field *put_text(struct field *parent, const char *key, const char *text)
{
	struct field *field = field_append(parent, key, UNIT_TEXT);

	field->text = text;
	field->is_null = !text || !*text;
	return field;
}

struct field *put_owned(struct field *parent, const char *key, char *text)
{
	scoped(memory) char *owned = text;

	return put_text(parent, key, document_copy(parent->document, owned, strlen(owned) + 1));
}

struct field *put_string(struct field *parent, const char *key, uint32_t id)
{
	return put_text(parent, key, dictionary_string(parent->document->dictionary, id));
}

struct field *put_label(struct field *parent, const char *key, labeler *label, uint32_t id)
{
	struct field *field = put_number(parent, key, UNIT_TEXT, id);

	field->label = label;
	return for_views(field);
}

void put_status(struct field *group, const char *key, enum status status)
{
	group->status = status;
	put_text(group, key, status_name(status));
}

void put_frame_members(struct field *group, const struct frame *frame)
{
	put_string(group, "function", frame->function);
	put_string(group, "module", frame->module);
	put_string(group, "file", frame->file);
	put_id(group, "line", NONZERO(frame->line));
}

void put_frame(struct field *parent, const char *key, uint32_t frame)
{
	if (frame)
		put_frame_members(put_group(parent, key),
				  &parent->document->dictionary->frames.items[frame]);
	else
		put_null(parent, key);
}

struct field *put_items(struct field *parent, const char *key, row_filler *fill, const void *items,
			size_t count, size_t item_bytes)
{
	struct field *list = put_list(parent, key);

	list->is_ranked = true;
	list->fill = fill;
	list->items = items;
	list->count = count;
	list->item_bytes = item_bytes;
	return list;
}
