#include "objects/dicts.h"

#include "objects/texts.h"

#define DICT_VALUES 40 /* 0 unless the dict is split, with its keys shared */
#define MAX_SEARCHED_ENTRIES 8192
#define MAX_ENTRIES (1ULL << 32)

/* From 3.11 a class's instances keep their attributes before the object, or within it. */
#define DICT_BEFORE_OBJECT 24 /* less header_extra, as the collector then has no links there */
#define VALUES_BEFORE_OBJECT_3_11 32
#define VALUES_IN_OBJECT_3_13 16
#define VALUES_ARE_VALID 3 /* from 3.13, in the word that leads them */

/* A table of keys is a header, an index, and entries of a hash, a key and a value. */
static struct dict_entries keys_until_3_10(struct object_reader *reader, uint64_t keys)
{
	uint64_t slots = MIN(object_word(reader, keys + 8), MAX_ENTRIES);
	uint64_t index_bytes = slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
	uint64_t first = keys + 40 + index_bytes;

	return (struct dict_entries){ .count = MIN(object_word(reader, keys + 32), slots),
				      .keys = first + WORD,
				      .key_stride_bytes = 3 * WORD,
				      .own_bytes = 40 + index_bytes + slots * 2 / 3 * 3 * WORD };
}

/* Its sizes are logarithms, and if all the keys are strings an entry has no hash. */
static struct dict_entries keys_from_3_11(struct object_reader *reader, uint64_t keys)
{
	uint64_t slots = 1ULL << MIN(peek_byte(&reader->peek, keys + 8), 32);
	uint64_t index_bytes = 1ULL << MIN(peek_byte(&reader->peek, keys + 9), 35);
	uint64_t hash_bytes = peek_byte(&reader->peek, keys + 10) ? 0 : WORD;
	uint64_t entry_bytes = hash_bytes + 2 * WORD;

	return (struct dict_entries){ .count = MIN(object_word(reader, keys + 24), slots),
				      .keys = keys + 32 + index_bytes + hash_bytes,
				      .key_stride_bytes = entry_bytes,
				      .own_bytes = 32 + index_bytes + slots * 2 / 3 * entry_bytes };
}

static struct dict_entries entries_of(struct object_reader *reader, uint64_t keys, uint64_t values)
{
	struct dict_entries entries = reader->layout->minor_version <= 10
					      ? keys_until_3_10(reader, keys)
					      : keys_from_3_11(reader, keys);

	/* Every empty dict has the same table. One that was freed meanwhile may say anything. */
	if (!entries.count || !object_word(reader, keys) ||
	    (uint16_t)(object_word(reader, keys) >> 32))
		return (struct dict_entries){};
	entries.values = entries.keys + WORD;
	entries.value_stride_bytes = entries.key_stride_bytes;
	if (!values)
		return entries;
	entries.values = values;
	entries.value_stride_bytes = WORD;
	if (reader->layout->minor_version >= 13) {
		entries.count = MIN(entries.count, peek_byte(&reader->peek, values));
		entries.values += WORD;
	}
	entries.own_bytes = block_bytes((entries.count + 2) * WORD);
	return entries;
}

struct dict_entries dict_entries_of(struct object_reader *reader, uint64_t dict)
{
	return entries_of(reader, object_field(reader, dict, DICT_KEYS),
			  object_field(reader, dict, DICT_VALUES));
}

/* The values of an instance that has never needed a dict, or 0. */
static uint64_t bare_values_of(struct object_reader *reader, struct object object, uint64_t dict)
{
	uint64_t values =
		object.address + (reader->layout->minor_version == 13 ? VALUES_IN_OBJECT_3_13
								      : object.type->basic_bytes);

	if (reader->layout->minor_version == 12)
		return dict & 1 ? dict + 1 : 0;
	if (dict)
		return 0;
	if (reader->layout->minor_version == 11)
		return object_word(reader, object.address - VALUES_BEFORE_OBJECT_3_11);
	return object.type->flags & TYPE_HAS_INLINE_VALUES &&
			       peek_byte(&reader->peek, values + VALUES_ARE_VALID)
		       ? values
		       : 0;
}

static uint64_t cached_keys_of(struct object_reader *reader, const struct object_type *type)
{
	uint32_t minor = reader->layout->minor_version;

	return object_field(reader, type->address, minor == 11 ? 872 : minor < 15 ? 880 : 888);
}

struct attributes attributes_of(struct object_reader *reader, struct object object)
{
	const struct object_type *type = object.type;
	uint64_t address =
		type->dict_offset ? object_word(reader, object.address + type->dict_offset) : 0;
	struct object dict;

	if (reader->layout->minor_version >= 11 && type->flags & TYPE_HAS_MANAGED_DICT) {
		uint64_t values;

		address = object_word(reader, python_field(reader->layout, object.address, 0) -
						      DICT_BEFORE_OBJECT);
		values = bare_values_of(reader, object, address);
		if (values)
			return (struct attributes){
				.bare = entries_of(reader, cached_keys_of(reader, type), values)
			};
	}
	dict = object_at(reader, address);
	return (struct attributes){ object_is(dict, OBJECT_DICT) ? dict : (struct object){} };
}

static uint64_t find_entry(struct object_reader *reader, struct dict_entries entries,
			   const char *name)
{
	for (uint64_t i = 0; i < MIN(entries.count, MAX_SEARCHED_ENTRIES); i++) {
		if (dict_value(reader, &entries, i) &&
		    string_is(reader, dict_key(reader, &entries, i), name))
			return dict_value(reader, &entries, i);
	}
	return 0;
}

uint64_t dict_find(struct object_reader *reader, uint64_t dict, const char *name)
{
	return object_is(object_at(reader, dict), OBJECT_DICT)
		       ? find_entry(reader, dict_entries_of(reader, dict), name)
		       : 0;
}

uint64_t attribute_find(struct object_reader *reader, uint64_t object, const char *name)
{
	struct object found = object_at(reader, object);
	struct attributes attributes =
		found.type ? attributes_of(reader, found) : (struct attributes){};

	return attributes.dict.type ? dict_find(reader, attributes.dict.address, name)
				    : find_entry(reader, attributes.bare, name);
}
