/* What the walk knows of each of CPython's types, and whether an address holds an object. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "objects/peek.h"

#define RECENT_TYPES 512

/* Bits of tp_flags. */
#define TYPE_HAS_INLINE_VALUES (1 << 2) /* from 3.13 */
#define TYPE_HAS_MANAGED_DICT (1 << 4)	/* from 3.11 */
#define TYPE_IS_COLLECTED (1 << 14)

/* How an object's size and its items are found. A subclass has the kind of its base. */
enum object_kind {
	OBJECT_INVALID,
	OBJECT_PLAIN,  /* it has no items */
	OBJECT_OPAQUE, /* any of its words may point to an object */
	OBJECT_STRING,
	OBJECT_INT,
	OBJECT_BYTES,
	OBJECT_BYTEARRAY,
	OBJECT_ARRAY,
	OBJECT_TUPLE,
	OBJECT_LIST,
	OBJECT_DICT,
	OBJECT_SET,
	OBJECT_DEQUE,
	OBJECT_CELL,
	OBJECT_CODE,
	OBJECT_MODULE,
	OBJECT_FRAME,
	OBJECT_GENERATOR, /* or a coroutine */
	OBJECT_NDARRAY,
	OBJECT_TENSOR,
};

/* A field that holds an object, such as one of __slots__. */
struct type_member {
	uint64_t name; /* the address of a C string */
	uint64_t offset;
};

struct object_type {
	enum object_kind kind;
	char name[64];
	uint64_t address;
	uint64_t flags;
	uint64_t basic_bytes;
	uint64_t item_bytes;
	uint64_t dict_offset; /* or 0 */
	vec(struct type_member) members;
	/* Of its instances that the walk has met. */
	uint64_t bytes;
	uint64_t objects;
};

struct object {
	uint64_t address;
	struct object_type *type; /* NULL if there is no live object at that address */
};

struct object_types {
	struct peek *peek;
	struct table by_address;
	struct object_type *recent[RECENT_TYPES];
};

/* The address may be any number at all. */
struct object object_at(struct object_types *types, uint64_t address);
void object_types_cleanup(struct object_types *types);

static inline bool object_is(struct object object, enum object_kind kind)
{
	return object.type && object.type->kind == kind;
}

static inline bool type_has_attributes(const struct object_type *type)
{
	return type->dict_offset || type->members.count || type->flags & TYPE_HAS_MANAGED_DICT;
}
