/*
 * Reads a running CPython's objects from outside: whether an address holds one, its type and its
 * fields. The objects are untrusted and change meanwhile, so any address may be any number at all.
 */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "objects/peek.h"
#include "stacks/interpreters/cpython.h"

#define WORD 8ULL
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

struct object_reader {
	const struct cpython *python;
	const struct python_layout *layout;
	uint64_t load_bias;
	struct peek peek;
	struct table types; /* struct object_type, by address */
	struct object_type *recent[RECENT_TYPES];
};

void object_reader_open(struct object_reader *reader, pid_t pid, const struct cpython *python,
			uint64_t load_bias);
void object_reader_cleanup(struct object_reader *reader);
/* For the functions of python_threads.h. */
struct script_reader object_reader_scripts(const struct object_reader *reader);

struct object object_at(struct object_reader *reader, uint64_t address);

static inline uint64_t object_word(struct object_reader *reader, uint64_t address)
{
	return peek_word(&reader->peek, address);
}

/* Both take the offset that a field has in a default build. */
static inline uint64_t object_place(const struct object_reader *reader, uint64_t object,
				    uint64_t offset)
{
	return python_field(reader->layout, object, offset);
}

static inline uint64_t object_field(struct object_reader *reader, uint64_t object, uint64_t offset)
{
	return object_word(reader, object_place(reader, object, offset));
}

static inline uint64_t object_length(struct object_reader *reader, uint64_t object)
{
	return object_field(reader, object, PYTHON_OBJECT_LENGTH);
}

static inline uint64_t tuple_items(const struct object_reader *reader, uint64_t tuple)
{
	return object_place(reader, tuple, reader->layout->minor_version >= 14 ? 32 : 24);
}

/* What the allocator gives for a request of that size. */
static inline uint64_t block_bytes(uint64_t size_bytes)
{
	return roundup(size_bytes, 16);
}

static inline bool object_is(struct object object, enum object_kind kind)
{
	return object.type && object.type->kind == kind;
}

static inline bool type_has_attributes(const struct object_type *type)
{
	return type->dict_offset || type->members.count || type->flags & TYPE_HAS_MANAGED_DICT;
}
