#include "objects/reader.h"

/* PyTypeObject, which is the same from 3.9 to 3.15. */
#define TYPE_BASIC_SIZE 32
#define TYPE_ITEM_SIZE 40
#define TYPE_MEMBERS 240
#define TYPE_BASE 256
#define TYPE_DICT_OFFSET 288
#define TYPE_IS_HEAP_TYPE (1 << 9)
#define TYPE_IS_METATYPE (1ULL << 31)

/* PyMemberDef, and its two codes for a field that holds an object. */
#define MEMBER_BYTES 40
#define MEMBER_CODE 8
#define MEMBER_OFFSET 16
#define CODE_OBJECT 6
#define CODE_OBJECT_EX 16

/* A free-threaded object has a count of its own thread's references, and one of the others'. */
#define OWN_REFERENCES 12
#define SHARED_REFERENCES 16
#define SHARED_FLAG_BITS 2

#define HEADER_BYTES 16
#define MIN_ADDRESS (64 << 10)
#define MAX_ADDRESS (1ULL << 47)
#define MAX_BASIC_BYTES (1 << 20)
#define MAX_BASES 64
#define MAX_MEMBERS 256
#define MAX_TYPES 100000

static const struct {
	const char *name;
	enum object_kind kind;
} known_types[] = {
	{ "str", OBJECT_STRING },
	{ "int", OBJECT_INT },
	{ "bytes", OBJECT_BYTES },
	{ "bytearray", OBJECT_BYTEARRAY },
	{ "array.array", OBJECT_ARRAY },
	{ "tuple", OBJECT_TUPLE },
	{ "list", OBJECT_LIST },
	{ "dict", OBJECT_DICT },
	{ "set", OBJECT_SET },
	{ "frozenset", OBJECT_SET },
	{ "collections.deque", OBJECT_DEQUE },
	{ "cell", OBJECT_CELL },
	{ "code", OBJECT_CODE },
	{ "module", OBJECT_MODULE },
	{ "frame", OBJECT_FRAME },
	{ "generator", OBJECT_GENERATOR },
	{ "coroutine", OBJECT_GENERATOR },
	{ "async_generator", OBJECT_GENERATOR },
	{ "numpy.ndarray", OBJECT_NDARRAY },
	{ "torch._C.TensorBase", OBJECT_TENSOR },
	{ "torch._C._TensorBase", OBJECT_TENSOR },
	/* It holds a key and a result, though the garbage collector does not track it. */
	{ "functools._lru_list_elem", OBJECT_OPAQUE },
	/* A class holds what its attributes do, and a weak reference holds nothing. */
	{ "type", OBJECT_PLAIN },
	{ "weakref", OBJECT_PLAIN },
	{ "weakproxy", OBJECT_PLAIN },
	{ "weakcallableproxy", OBJECT_PLAIN },
	{ "weakref.ReferenceType", OBJECT_PLAIN },
	{ "weakref.ProxyType", OBJECT_PLAIN },
	{ "weakref.CallableProxyType", OBJECT_PLAIN },
};

static bool can_be_object(uint64_t address)
{
	return address >= MIN_ADDRESS && address < MAX_ADDRESS && address % sizeof(uint64_t) == 0;
}

/* A class statement gives a name with no dot, so a program's own `list` is not taken for one. */
static enum object_kind kind_by_name(const struct object_type *type)
{
	if (type->flags & TYPE_IS_HEAP_TYPE && !strchr(type->name, '.'))
		return OBJECT_INVALID;
	for (size_t i = 0; i < ARRAY_SIZE(known_types); i++) {
		if (strcmp(type->name, known_types[i].name) == 0)
			return known_types[i].kind;
	}
	return OBJECT_INVALID;
}

static void add_members(struct peek *peek, struct object_type *type, uint64_t members)
{
	for (uint64_t at = members; members && at - members < (uint64_t)MAX_MEMBERS * MEMBER_BYTES;
	     at += MEMBER_BYTES) {
		struct type_member member = { peek_word(peek, at),
					      peek_word(peek, at + MEMBER_OFFSET) };
		uint32_t code = peek_u32(peek, at + MEMBER_CODE);

		if (!member.name || type->members.count == MAX_MEMBERS)
			return;
		if ((code == CODE_OBJECT || code == CODE_OBJECT_EX) &&
		    member.offset < type->basic_bytes && member.offset != type->dict_offset)
			vec_push(&type->members, member);
	}
}

static bool is_type(struct object_reader *reader, uint64_t address)
{
	uint64_t metatype = object_field(reader, address, PYTHON_OBJECT_TYPE);

	return can_be_object(metatype) &&
	       object_field(reader, metatype, PYTHON_TYPE_FLAGS) & TYPE_IS_METATYPE &&
	       object_field(reader, address, TYPE_BASIC_SIZE) - HEADER_BYTES < MAX_BASIC_BYTES &&
	       object_field(reader, address, TYPE_ITEM_SIZE) < MAX_BASIC_BYTES;
}

static struct object_type *type_at(struct object_reader *reader, uint64_t address, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_BASES deep */
static void read_type(struct object_reader *reader, struct object_type *type, int depth)
{
	uint64_t address = type->address;
	uint64_t dict_offset = object_field(reader, address, TYPE_DICT_OFFSET);
	const struct object_type *base =
		depth < MAX_BASES
			? type_at(reader, object_field(reader, address, TYPE_BASE), depth + 1)
			: NULL;

	peek_text(&reader->peek, object_field(reader, address, PYTHON_TYPE_NAME), type->name,
		  sizeof(type->name));
	type->flags = object_field(reader, address, PYTHON_TYPE_FLAGS);
	type->basic_bytes = object_field(reader, address, TYPE_BASIC_SIZE);
	type->item_bytes = object_field(reader, address, TYPE_ITEM_SIZE);
	type->dict_offset = dict_offset < type->basic_bytes ? dict_offset : 0;
	type->kind = kind_by_name(type);
	/* Every class derives from `object`, which has no base and says nothing of its items. */
	if (!type->kind && base && object_field(reader, base->address, TYPE_BASE))
		type->kind = base->kind;
	if (!type->kind)
		type->kind = type->flags & TYPE_IS_COLLECTED ? OBJECT_OPAQUE : OBJECT_PLAIN;
	if (base)
		vec_append(&type->members, base->members.items, base->members.count);
	add_members(&reader->peek, type, object_field(reader, address, TYPE_MEMBERS));
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_BASES deep */
static struct object_type *type_at(struct object_reader *reader, uint64_t address, int depth)
{
	struct object_type **recent = &reader->recent[address / HEADER_BYTES % RECENT_TYPES];
	struct object_type *type = *recent;

	if (type && type->address == address)
		return type;
	if (!can_be_object(address))
		return NULL;
	type = table_find(&reader->types, &address);
	if (!type && table_count(&reader->types) < MAX_TYPES && is_type(reader, address)) {
		type = table_get(&reader->types, &address, struct object_type);
		type->address = address;
		read_type(reader, type, depth);
	}
	if (!type || !type->kind)
		return NULL;
	return *recent = type;
}

/*
 * A freed block begins with 0 or with a pointer to the next, where a default build's live object
 * has its count of references. That fits in 32 bits, and 3.14 keeps flags in the top 16.
 */
static bool is_referenced(struct object_reader *reader, uint64_t address)
{
	uint64_t count = object_word(reader, address);

	if (!reader->layout->header_extra)
		return (uint32_t)count && !(uint16_t)(count >> 32);
	return peek_u32(&reader->peek, address + OWN_REFERENCES) ||
	       (int64_t)object_word(reader, address + SHARED_REFERENCES) >= 1 << SHARED_FLAG_BITS;
}

struct object object_at(struct object_reader *reader, uint64_t address)
{
	if (!can_be_object(address) || !is_referenced(reader, address))
		return (struct object){};
	return (struct object){
		address, type_at(reader, object_field(reader, address, PYTHON_OBJECT_TYPE), 0)
	};
}

void object_reader_open(struct object_reader *reader, pid_t pid, const struct cpython *python,
			uint64_t load_bias)
{
	*reader = (struct object_reader){ python, &python->layout, load_bias };
	peek_open(&reader->peek, pid);
}

void object_reader_cleanup(struct object_reader *reader)
{
	table_for_each(struct object_type, type, &reader->types)
		vec_free(&type->members);
	table_clear(&reader->types);
	peek_cleanup(&reader->peek);
}

struct script_reader object_reader_scripts(const struct object_reader *reader)
{
	return (struct script_reader){ &reader->python->base, reader->load_bias,
				       .memory = reader->peek.residency.memory };
}
