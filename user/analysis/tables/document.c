#include "analysis/tables/document.h"

#define obstack_chunk_alloc xmalloc
#define obstack_chunk_free free

#define JSON_SCHEMA 1
#define ARENA_CHUNK_BYTES (1 << 16)

struct field *field_new(const struct field *parent, const char *key, enum unit unit)
{
	struct field *field = obstack_alloc(&parent->document->arena, sizeof(*field));

	*field = (struct field){
		.key = key,
		.unit = unit,
		.status = parent->status,
		.sentence = parent->unit == UNIT_LIST ? parent->sentence : NULL,
		.context = parent->context,
		.document = parent->document,
		.parent = (struct field *)parent,
	};
	return field;
}

struct field *field_append(struct field *parent, const char *key, enum unit unit)
{
	struct field *field = field_new(parent, key, unit);

	*(parent->last ? &parent->last->next : &parent->first) = field;
	parent->last = field;
	field->index = parent->count++;
	return field;
}

void document_init(struct document *document)
{
	obstack_begin(&document->arena, ARENA_CHUNK_BYTES);
	document->root =
		document_copy(document, &(struct field){ .unit = UNIT_GROUP, .document = document },
			      sizeof(struct field));
	field_append(document->root, "schema", UNIT_ID)->number = JSON_SCHEMA;
}

void document_cleanup(struct document *document)
{
	if (document->root)
		obstack_free(&document->arena, NULL);
	vec_free(&document->sections);
	*document = (struct document){};
}

void *document_copy(struct document *document, const void *bytes, size_t size_bytes)
{
	return obstack_copy(&document->arena, bytes, (int)size_bytes);
}

const struct view *document_table(const struct document *document, const char *name)
{
	vec_for_each(section, &document->sections) {
		for (const struct view *view = section->views; view->rows; view++) {
			if (view->name && strcmp(view->name, name) == 0)
				return view;
		}
	}
	return NULL;
}

/* The member whose key is the first of the path. */
static struct field *member_of(const struct field *group, const char *path)
{
	size_t length = strcspn(path, ".");

	for (struct field *member = group->first; member && member->key; member = member->next) {
		if (*member->key == *path && strncmp(member->key, path, length) == 0 &&
		    !member->key[length])
			return member;
	}
	return NULL;
}

static const char *past_key(const char *path)
{
	path = strchrnul(path, '.');
	return *path ? path + 1 : path;
}

struct field *field_find(const struct field *scope, const char *path)
{
	struct field *field = NULL;

	for (; scope && !field; scope = scope->parent)
		field = member_of(scope, path);
	while (field && !field->is_null && *(path = past_key(path)) && *path != '*')
		field = member_of(field, path);
	return field;
}

char *field_path(const struct field *field)
{
	char *path = xstrdup(field->key ?: "*");

	while ((field = field->parent) && field->parent)
		path = reconcat(path, field->key ?: "*", ".", path, NULL);
	return path;
}

struct field *field_next(const struct field *parent, struct field *previous)
{
	size_t index = previous ? previous->index + 1 : 0;
	struct field *row;

	if (!parent->fill)
		return previous ? previous->next : parent->first;
	/* This frees all that came after it in the arena, and so its members. */
	if (previous)
		obstack_free(&parent->document->arena, previous);
	if (index >= parent->count)
		return NULL;
	row = field_new(parent, NULL, UNIT_GROUP);
	row->index = index;
	parent->fill(row, parent->item_bytes ? parent->items + index * parent->item_bytes
					     : ((const void *const *)parent->items)[index]);
	return row;
}

/* Returns false if the visitor wants no more of the list that it is in. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each * of the path */
static bool visit_from(const struct field *field, const char *path, field_visitor *visit,
		       void *context)
{
	for (; field && *path && *path != '*'; path = past_key(path))
		field = member_of(field, path);
	if (!field || field->is_null)
		return true;
	if (!*path)
		return visit(context, field);
	field_for_each(child, field) {
		if (!visit_from(child, past_key(path), visit, context))
			break;
	}
	return true;
}

void field_visit(const struct field *from, const char *path, field_visitor *visit, void *context)
{
	visit_from(from, path, visit, context);
}

char *field_text(const struct field *field)
{
	if (field->label)
		return field->label(field->document->profile, (uint32_t)field->number);
	return xstrdup(field->is_null ? "" : field->text);
}

const char *unit_name(enum unit unit)
{
	static const char *const names[UNIT_LIST + 1] = { "text",  "id",    "count", "ns",
							  "bytes", "share", "real",  "flag",
							  "stack", "group", "list" };

	return names[unit];
}

struct figure figure_of(double number, enum unit unit)
{
	double size = fabs(number);
	uint64_t whole = size < 0x1p63 ? (uint64_t)round(size) : INT64_MAX;
	struct figure figure = { "-" };

	if (!isfinite(number))
		return figure;
	if (unit == UNIT_SHARE)
		return figure_percent(number, 1);
	if (unit == UNIT_REAL && size && (size < 1 || size > 1e15))
		snprintf(figure.text, sizeof(figure.text), "%.3g", number);
	else if (unit == UNIT_REAL && size < 100)
		snprintf(figure.text, sizeof(figure.text), "%.*f", size < 10 ? 2 : 1, number);
	else if (unit == UNIT_REAL || unit == UNIT_ID)
		snprintf(figure.text, sizeof(figure.text), "%.0f", number);
	else
		snprintf(figure.text, sizeof(figure.text), "%s%.30s",
			 number < 0 && whole ? "-" : "",
			 (unit == UNIT_NS      ? figure_duration(whole)
			  : unit == UNIT_BYTES ? figure_bytes(whole)
					       : figure_count(whole))
				 .text);
	return figure;
}
