#include "objects/items.h"

#include "objects/buffers.h"
#include "objects/dicts.h"
#include "objects/frames.h"
#include "objects/texts.h"

#define HEADER_BYTES 16
#define MAX_OBJECT_BYTES (1ULL << 40)
/* A type with more items than this has something else where their number would be. */
#define MAX_UNKNOWN_ITEMS (1 << 20)
#define MAX_SCANNED_WORDS 512

#define INT_TAG_BITS 3 /* from 3.12, below its number of digits */
#define LIST_ITEMS 24
#define LIST_CAPACITY 32
#define BYTEARRAY_CAPACITY 24
#define ARRAY_CAPACITY 32
#define ARRAY_DESCRIPTOR 40
#define DESCRIPTOR_ITEM_BYTES 4
#define SET_MASK 32
#define SET_TABLE 40
#define SET_INLINE_ENTRIES 8
#define DEQUE_FIRST_BLOCK 24
#define DEQUE_FIRST_INDEX 40
#define DEQUE_BLOCK_ITEMS 64ULL /* between its links to the blocks before and after */

/* Each of these functions adds an object's items, and returns its bytes beyond the basic size. */
struct visit {
	struct object_walk *walk;
	struct name *name;
	uint64_t address;
	const struct object_type *type;
	uint64_t length; /* the word after the header, which many types use so */
};

static uint64_t field(const struct visit *visit, uint64_t offset)
{
	return walk_field(visit->walk, visit->address, offset);
}

static void add_slots(const struct visit *visit, uint64_t address, uint64_t count,
		      uint64_t stride_bytes)
{
	if (count <= MAX_OBJECT_BYTES / WORD)
		object_walk_add_slots(visit->walk,
				      (struct slots){ address, count, stride_bytes, visit->name });
}

static uint64_t visit_unknown(const struct visit *visit)
{
	uint64_t items_bytes =
		visit->length <= MAX_UNKNOWN_ITEMS ? visit->length * visit->type->item_bytes : 0;
	uint64_t header_bytes = object_place(&visit->walk->reader, 0, HEADER_BYTES);
	uint64_t words =
		(MAX(visit->type->basic_bytes, header_bytes) - header_bytes + items_bytes) / WORD;

	if (visit->type->kind == OBJECT_OPAQUE || visit->type->kind == OBJECT_CELL)
		add_slots(visit, visit->address + header_bytes, MIN(words, MAX_SCANNED_WORDS),
			  WORD);
	return items_bytes;
}

/* Nearly all strings are compact, with their text in place of the type's last fields. */
static uint64_t visit_string(const struct visit *visit)
{
	struct python_text text = string_text_of(&visit->walk->reader, visit->address);

	return text.address - visit->address + (visit->length + 1) * text.character_bytes -
	       visit->type->basic_bytes;
}

static uint64_t visit_int(const struct visit *visit)
{
	uint64_t digits = visit->walk->minor_version >= 12 ? visit->length >> INT_TAG_BITS
			  : (int64_t)visit->length < 0	   ? -visit->length
							   : visit->length;

	return digits * visit->type->item_bytes;
}

static uint64_t visit_tuple(const struct visit *visit)
{
	add_slots(visit, tuple_items(&visit->walk->reader, visit->address), visit->length, WORD);
	return visit->length * WORD;
}

static uint64_t visit_list(const struct visit *visit)
{
	uint64_t capacity = field(visit, LIST_CAPACITY);

	/* While a list is being sorted, it has no items and a capacity of -1. */
	if (visit->length > capacity || (int64_t)capacity < 0)
		return 0;
	add_slots(visit, field(visit, LIST_ITEMS), visit->length, WORD);
	return block_bytes(capacity * WORD);
}

static uint64_t visit_dict(const struct visit *visit)
{
	struct dict_entries entries = dict_entries_of(&visit->walk->reader, visit->address);

	add_slots(visit, entries.keys, entries.count, entries.key_stride_bytes);
	add_slots(visit, entries.values, entries.count, entries.value_stride_bytes);
	return entries.own_bytes;
}

static uint64_t visit_set(const struct visit *visit)
{
	uint64_t entries = field(visit, SET_MASK) + 1;

	add_slots(visit, field(visit, SET_TABLE), entries, 2 * WORD);
	return entries > SET_INLINE_ENTRIES ? entries * 2 * WORD : 0;
}

static uint64_t visit_deque(const struct visit *visit)
{
	uint64_t block = field(visit, DEQUE_FIRST_BLOCK), left = visit->length, blocks = 0;
	uint64_t first = field(visit, DEQUE_FIRST_INDEX) % DEQUE_BLOCK_ITEMS;

	for (; block && left && object_walk_can_go_on(visit->walk); blocks++) {
		uint64_t count = MIN(left, DEQUE_BLOCK_ITEMS - first);

		add_slots(visit, block + (1 + first) * WORD, count, WORD);
		left -= count;
		first = 0;
		block = walk_word(visit->walk, block + (1 + DEQUE_BLOCK_ITEMS) * WORD);
	}
	return MAX(blocks, 1) * (DEQUE_BLOCK_ITEMS + 2) * WORD;
}

static uint64_t visit_by_kind(const struct visit *visit)
{
	struct object_walk *walk = visit->walk;

	switch (visit->type->kind) {
	case OBJECT_STRING:
		return visit_string(visit);
	case OBJECT_INT:
		return visit_int(visit);
	case OBJECT_BYTES:
		return visit->length;
	case OBJECT_BYTEARRAY:
		return field(visit, BYTEARRAY_CAPACITY);
	case OBJECT_ARRAY:
		return field(visit, ARRAY_CAPACITY) *
		       peek_u32(&walk->reader.peek,
				field(visit, ARRAY_DESCRIPTOR) + DESCRIPTOR_ITEM_BYTES);
	case OBJECT_TUPLE:
		return visit_tuple(visit);
	case OBJECT_LIST:
		return visit_list(visit);
	case OBJECT_DICT:
		return visit_dict(visit);
	case OBJECT_SET:
		return visit_set(visit);
	case OBJECT_DEQUE:
		return visit_deque(visit);
	case OBJECT_FRAME:
		return frames_follow_kept(walk, visit->address, visit->name);
	case OBJECT_GENERATOR:
		return frames_follow_suspended(walk, visit->address, visit->name);
	case OBJECT_NDARRAY:
		return buffers_follow_ndarray(walk, visit->address, visit->name);
	case OBJECT_TENSOR:
		return buffers_follow_tensor(walk, visit->address);
	default:
		return visit_unknown(visit);
	}
}

/* A default build's collector has links before the object, and a managed dict its place. */
static uint64_t bytes_before(const struct object_walk *walk, const struct object_type *type)
{
	return (type->flags & TYPE_IS_COLLECTED && !walk->reader.layout->header_extra ? 2 * WORD
										      : 0) +
	       (walk->minor_version >= 11 && type->flags & TYPE_HAS_MANAGED_DICT ? 2 * WORD : 0);
}

void items_follow(struct object_walk *walk, struct object object, struct name *name)
{
	struct visit visit = { walk, name, object.address, object.type,
			       object_length(&walk->reader, object.address) };
	uint64_t bytes =
		bytes_before(walk, object.type) + object.type->basic_bytes + visit_by_kind(&visit);

	if (bytes <= MAX_OBJECT_BYTES)
		names_charge(&walk->names, name, object.type, block_bytes(bytes), 1);
}

void items_follow_again(struct object_walk *walk, struct object object, struct name *name)
{
	visit_by_kind(&(struct visit){ walk, name, object.address, object.type,
				       object_length(&walk->reader, object.address) });
}

uint64_t items_storage(struct object_walk *walk, struct object object)
{
	switch (object.type->kind) {
	case OBJECT_LIST:
		return walk_field(walk, object.address, LIST_ITEMS);
	case OBJECT_DICT:
		return walk_field(walk, object.address, DICT_KEYS);
	case OBJECT_SET:
		return walk_field(walk, object.address, SET_TABLE);
	case OBJECT_DEQUE:
		return walk_field(walk, object.address, DEQUE_FIRST_BLOCK);
	default:
		return 0;
	}
}
