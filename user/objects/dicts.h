/* Dicts, and the attributes of objects, which CPython keeps in dicts or in parts of one. */
#pragma once

#include "objects/walk.h"

/* Where a dict's keys and values lie. An entry that was deleted has no value. */
struct dict_entries {
	uint64_t count;
	uint64_t keys;
	uint64_t key_stride_bytes;
	uint64_t values;
	uint64_t value_stride_bytes;
	uint64_t own_bytes; /* without keys that it shares with the other instances of a class */
};

struct dict_entries dict_entries_of(struct object_walk *walk, uint64_t dict);

static inline uint64_t dict_key(struct object_walk *walk, const struct dict_entries *entries,
				uint64_t index)
{
	return walk_word(walk, entries->keys + index * entries->key_stride_bytes);
}

static inline uint64_t dict_value(struct object_walk *walk, const struct dict_entries *entries,
				  uint64_t index)
{
	return walk_word(walk, entries->values + index * entries->value_stride_bytes);
}

/* Adds the values of a dict of variables, which must have been claimed, under their keys. */
void dict_add_variables(struct object_walk *walk, struct object dict, struct name *scope);

/* Adds the object's attributes to the walk: each under its own name, or all under the object's. */
void attributes_follow(struct object_walk *walk, struct object object, struct name *name,
		       bool gives_names);
