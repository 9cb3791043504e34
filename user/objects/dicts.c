#include "objects/dicts.h"

#define WORD 8ULL
#define DICT_KEYS 32
#define DICT_VALUES 40 /* 0 unless the dict is split, with its keys shared */
#define DICT_BYTES 64  /* with the collector's header */
#define MAX_ENTRIES (1ULL << 32)

/* From 3.11 a class's instances keep their attributes before the object, or within it. */
#define DICT_BEFORE_OBJECT 24
#define VALUES_BEFORE_OBJECT_3_11 32
#define VALUES_IN_OBJECT_3_13 16
#define VALUES_ARE_VALID 3 /* from 3.13, in the word that leads them */

/* A table of keys is a header, an index, and entries of a hash, a key and a value. */
static struct dict_entries keys_until_3_10(struct object_walk *walk, uint64_t keys)
{
	uint64_t slots = MIN(walk_word(walk, keys + 8), MAX_ENTRIES);
	uint64_t index_bytes = slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
	uint64_t first = keys + 40 + index_bytes;

	return (struct dict_entries){ .count = MIN(walk_word(walk, keys + 32), slots),
				      .keys = first + WORD,
				      .key_stride_bytes = 3 * WORD,
				      .own_bytes = 40 + index_bytes + slots * 2 / 3 * 3 * WORD };
}

/* Its sizes are logarithms, and if all the keys are strings an entry has no hash. */
static struct dict_entries keys_from_3_11(struct object_walk *walk, uint64_t keys)
{
	uint64_t slots = 1ULL << MIN(peek_byte(&walk->peek, keys + 8), 32);
	uint64_t index_bytes = 1ULL << MIN(peek_byte(&walk->peek, keys + 9), 35);
	uint64_t hash_bytes = peek_byte(&walk->peek, keys + 10) ? 0 : WORD;
	uint64_t entry_bytes = hash_bytes + 2 * WORD;

	return (struct dict_entries){ .count = MIN(walk_word(walk, keys + 24), slots),
				      .keys = keys + 32 + index_bytes + hash_bytes,
				      .key_stride_bytes = entry_bytes,
				      .own_bytes = 32 + index_bytes + slots * 2 / 3 * entry_bytes };
}

static struct dict_entries entries_of(struct object_walk *walk, uint64_t keys, uint64_t values)
{
	struct dict_entries entries = walk->minor_version <= 10 ? keys_until_3_10(walk, keys)
								: keys_from_3_11(walk, keys);

	/* Every empty dict has the same table. One that was freed meanwhile may say anything. */
	if (!entries.count || !walk_word(walk, keys) || (uint16_t)(walk_word(walk, keys) >> 32))
		return (struct dict_entries){};
	entries.values = entries.keys + WORD;
	entries.value_stride_bytes = entries.key_stride_bytes;
	if (!values)
		return entries;
	entries.values = values;
	entries.value_stride_bytes = WORD;
	if (walk->minor_version >= 13) {
		entries.count = MIN(entries.count, peek_byte(&walk->peek, values));
		entries.values += WORD;
	}
	entries.own_bytes = block_bytes((entries.count + 2) * WORD);
	return entries;
}

struct dict_entries dict_entries_of(struct object_walk *walk, uint64_t dict)
{
	return entries_of(walk, walk_word(walk, dict + DICT_KEYS),
			  walk_word(walk, dict + DICT_VALUES));
}

static void add_values(struct object_walk *walk, struct dict_entries entries, struct name *name,
		       bool gives_names)
{
	if (!gives_names) {
		object_walk_add_slots(walk, (struct slots){ entries.values, entries.count,
							    entries.value_stride_bytes, name });
		return;
	}
	for (uint64_t i = 0; i < entries.count && object_walk_can_go_on(walk); i++)
		object_walk_add_named(walk, name, (struct label){ dict_key(walk, &entries, i) },
				      dict_value(walk, &entries, i));
}

static void add_dict(struct object_walk *walk, struct object dict, struct name *name,
		     bool gives_names)
{
	struct dict_entries entries = dict_entries_of(walk, dict.address);

	names_charge(&walk->names, name, dict.type, DICT_BYTES + entries.own_bytes, 1);
	add_values(walk, entries, name, gives_names);
}

void dict_add_variables(struct object_walk *walk, struct object dict, struct name *scope)
{
	add_dict(walk, dict, scope, true);
}

/* The values of an instance that has never needed a dict, or 0. */
static uint64_t bare_values_of(struct object_walk *walk, struct object object, uint64_t dict)
{
	uint64_t values = object.address + (walk->minor_version == 13 ? VALUES_IN_OBJECT_3_13
								      : object.type->basic_bytes);

	if (walk->minor_version == 12)
		return dict & 1 ? dict + 1 : 0;
	if (dict)
		return 0;
	if (walk->minor_version == 11)
		return walk_word(walk, object.address - VALUES_BEFORE_OBJECT_3_11);
	return object.type->flags & TYPE_HAS_INLINE_VALUES &&
			       peek_byte(&walk->peek, values + VALUES_ARE_VALID)
		       ? values
		       : 0;
}

static void add_bare_values(struct object_walk *walk, struct object object, uint64_t values,
			    struct name *name, bool gives_names)
{
	uint64_t cached_keys = object.type->address + (walk->minor_version == 11 ? 872 : 880);
	struct dict_entries entries = entries_of(walk, walk_word(walk, cached_keys), values);

	names_charge(&walk->names, name, object.type, entries.own_bytes, 0);
	add_values(walk, entries, name, gives_names);
}

void attributes_follow(struct object_walk *walk, struct object object, struct name *name,
		       bool gives_names)
{
	const struct object_type *type = object.type;
	uint64_t address =
		type->dict_offset ? walk_word(walk, object.address + type->dict_offset) : 0;
	struct object dict;

	vec_for_each(member, &type->members) {
		uint64_t slot = object.address + member->offset;

		if (gives_names)
			object_walk_add_named(walk, name,
					      (struct label){ member->name, LABEL_C_STRING },
					      walk_word(walk, slot));
		else if (type->kind != OBJECT_OPAQUE)
			object_walk_add_slots(walk, (struct slots){ slot, 1, WORD, name });
	}
	if (walk->minor_version >= 11 && type->flags & TYPE_HAS_MANAGED_DICT) {
		uint64_t values;

		address = walk_word(walk, object.address - DICT_BEFORE_OBJECT);
		values = bare_values_of(walk, object, address);
		if (values)
			add_bare_values(walk, object, values, name, gives_names);
	}
	dict = object_at(&walk->types, address);
	if (object_is(dict, OBJECT_DICT) && object_walk_claim(walk, address))
		add_dict(walk, dict, name, gives_names);
}
