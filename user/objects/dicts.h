/* Dicts, and the attributes of objects, which CPython keeps in dicts or in parts of one. */
#pragma once

#include "objects/reader.h"

#define DICT_KEYS 32 /* the field that points to its table */

/* Where a dict's keys and values lie. An entry that was deleted has no value. */
struct dict_entries {
	uint64_t count;
	uint64_t keys;
	uint64_t key_stride_bytes;
	uint64_t values;
	uint64_t value_stride_bytes;
	uint64_t own_bytes; /* without keys that it shares with the other instances of a class */
};

struct dict_entries dict_entries_of(struct object_reader *reader, uint64_t dict);

static inline uint64_t dict_key(struct object_reader *reader, const struct dict_entries *entries,
				uint64_t index)
{
	return object_word(reader, entries->keys + index * entries->key_stride_bytes);
}

static inline uint64_t dict_value(struct object_reader *reader, const struct dict_entries *entries,
				  uint64_t index)
{
	return object_word(reader, entries->values + index * entries->value_stride_bytes);
}

/* These two look only at the first few thousand entries. They return 0 if the name is not there. */
uint64_t dict_find(struct object_reader *reader, uint64_t dict, const char *name);
uint64_t attribute_find(struct object_reader *reader, uint64_t object, const char *name);

/* An object has a dict of its own, or if it has never needed one, only values; or neither. */
struct attributes {
	struct object dict;
	struct dict_entries bare;
};

struct attributes attributes_of(struct object_reader *reader, struct object object);
