#include "objects/names.h"

#include <unictype.h>
#include <unistr.h>

#include "objects/texts.h"

#define MAX_NAMES 300000
#define MAX_SHARES 12 /* of one name */
#define MAX_DEPTH 8
#define MAX_NAME_CHARACTERS 100
#define MIN_LISTED_BYTES (256 << 10)
#define MAX_LISTED_NAMES 500
#define MAX_LISTED_TYPES 20

struct share {
	struct share *next;
	const struct object_type *type;
	uint64_t bytes;
};

void names_init(struct names *names)
{
	*names = (struct names){};
	obstack_specify_allocation(&names->arena, 64 << 10, 0, xmalloc, free);
}

struct name *names_child(struct names *names, struct name *parent, struct label label)
{
	uint64_t key[] = { (uintptr_t)parent, label.address };
	struct name *fresh = NULL, **name = &fresh;

	/* A linked list would give next.next.next, and is better known by its head. */
	if (parent && (parent->depth >= MAX_DEPTH || parent->label.address == label.address ||
		       names->all.count >= MAX_NAMES))
		return parent;
	if (parent && (label.kind == LABEL_LOCALS || parent->label.kind == LABEL_LOCALS))
		name = table_get(&names->locals, &key, struct name *);
	if (!*name) {
		*name = *vec_push(&names->all, obstack_alloc(&names->arena, sizeof(**name)));
		**name = (struct name){ parent, label, .depth = parent ? parent->depth + 1 : 1,
					.is_of_library = parent && parent->is_of_library };
	}
	return *name;
}

void names_charge(struct names *names, struct name *name, struct object_type *type, uint64_t bytes,
		  uint64_t objects)
{
	struct share **share = &name->shares;

	name->bytes += bytes;
	name->objects += objects;
	type->bytes += bytes;
	type->objects += objects;
	for (int count = 1; *share && (*share)->type != type; share = &(*share)->next) {
		if (count++ == MAX_SHARES)
			return;
	}
	if (!*share)
		*share = obstack_copy(&names->arena, (&(struct share){ .type = type }),
				      sizeof(**share));
	(*share)->bytes += bytes;
}

/* "?" unless it could be a name in a program, as a dict of variables can hold data too. */
static char *name_of_string(struct object_reader *reader, uint64_t address)
{
	char *text = string_read(reader, address, MAX_NAME_CHARACTERS);
	bool is_name = text && *text;
	ucs4_t character;

	for (const uint8_t *at = (uint8_t *)text; is_name && *at;) {
		at = u8_next(&character, at);
		is_name = at && (uc_is_alnum(character) || u32_strchr(U"_.<>", character));
	}
	return is_name ? text : reconcat(text, "?", NULL);
}

static char *text_of(struct label label, struct object_reader *reader)
{
	char text[MAX_NAME_CHARACTERS], *name;

	if (label.kind == LABEL_C_STRING) {
		peek_text(&reader->peek, label.address, text, sizeof(text));
		return xstrdup(text);
	}
	name = name_of_string(reader, label.address);
	return label.kind == LABEL_LOCALS ? reconcat(name, name, ".<locals>", NULL) : name;
}

static void sum_into_parents(struct names *names)
{
	for (size_t i = names->all.count; i-- > 0;) {
		const struct name *name = names->all.items[i];

		if (name->parent) {
			name->parent->bytes += name->bytes;
			name->parent->objects += name->objects;
		}
	}
}

static uint64_t least_listed_bytes(const struct names *names)
{
	uint64_t least_bytes = MIN_LISTED_BYTES;

	for (; least_bytes <= UINT64_MAX / 2; least_bytes *= 2) {
		size_t count = 0;

		vec_for_each(name, &names->all)
			count += (*name)->bytes >= least_bytes;
		if (count <= MAX_LISTED_NAMES)
			break;
	}
	return least_bytes;
}

static void list_names(struct names *names, struct census *census, struct object_reader *reader)
{
	uint64_t least_bytes = least_listed_bytes(names);

	vec_for_each(each, &names->all) {
		struct name *name = *each;
		scoped(memory) char *text = NULL;
		const char *parent;

		if (name->bytes < least_bytes || (name->parent && !name->parent->row))
			continue;
		parent = name->parent ? census->names.items[name->parent->row - 1].path : NULL;
		text = text_of(name->label, reader);
		vec_push(&census->names, { concat(parent ?: "", parent ? "." : "", text, NULL),
					   parent, name->type ? xstrdup(name->type->name) : NULL,
					   NULL, name->bytes, name->objects });
		name->row = census->names.count;
	}
}

static void add_share(struct table *sums, struct census_name *row, const struct share *share)
{
	uint64_t *bytes = table_get(sums, (&(const void *[]){ row, share->type }), uint64_t);

	*bytes += share->bytes;
	if (*bytes > row->bytes / 2 && !row->contents)
		row->contents = xstrdup(share->type->name);
}

static void find_contents(const struct names *names, struct census *census)
{
	scoped(table) struct table sums = {};

	vec_for_each(each, &names->all) {
		/* A module or a function's locals is never shown as a holder. */
		for (const struct name *name = *each; name && name->type; name = name->parent) {
			for (const struct share *share = name->row ? (*each)->shares : NULL; share;
			     share = share->next)
				add_share(&sums, &census->names.items[name->row - 1], share);
		}
	}
}

static int compare_types(const void *left, const void *right)
{
	const struct object_type *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->bytes, a->bytes);
}

static void list_types(const struct object_reader *reader, struct census *census)
{
	scoped(vec) vec(const struct object_type *) ranked = {};

	table_for_each(const struct object_type, type, &reader->types) {
		if (type->objects)
			vec_push(&ranked, type);
		census->bytes += type->bytes;
		census->objects += type->objects;
	}
	vec_sort(&ranked, compare_types);
	ranked.count = MIN(ranked.count, MAX_LISTED_TYPES);
	vec_for_each(type, &ranked)
		vec_push(&census->types,
			 { xstrdup((*type)->name), (*type)->bytes, (*type)->objects });
}

void names_fill_census(struct names *names, struct census *census, struct object_reader *reader)
{
	sum_into_parents(names);
	list_names(names, census, reader);
	find_contents(names, census);
	list_types(reader, census);
}

void names_cleanup(struct names *names)
{
	obstack_free(&names->arena, NULL);
	table_clear(&names->locals);
	vec_free(&names->all);
}
