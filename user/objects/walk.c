#include "objects/walk.h"

#include "base/proc.h"
#include "objects/attributes.h"
#include "objects/items.h"

#define CLAIMED_BYTES (2 << 20) /* by one table of claims */
#define MAX_REGIONS 4096	/* 128 MiB of claims, for objects in 8 GiB */
#define MAX_WAITING 1000000
#define STEPS_BETWEEN_CHECKS 16384
/* A smaller string or buffer is not worth a name. */
#define MIN_NAMED_LENGTH 4096
/* Watching a container for moves takes system calls, which a shorter one is not worth. */
#define MIN_WATCHED_LENGTH 128
#define MIN_WATCHED_NAMED_LENGTH 8
#define MAX_MOVES 8
#define CELL_CONTENTS 16
/* 3.14 tags the references in a frame. */
#define REFERENCE_TAG 1ULL

struct region_claims {
	uint8_t bits[CLAIMED_BYTES / sizeof(uint64_t) / 8];
};

void object_walk_begin(struct object_walk *walk, const struct census_request *request)
{
	*walk = (struct object_walk){
		.request = request,
		.minor_version = request->python->layout.minor_version,
		.until_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + request->max_cpu_ns,
	};
	object_reader_open(&walk->reader, request->pid, request->python, request->load_bias);
	proc_for_each_mapping(mapping, request->pid) {
		if (proc_is_shared_memory(mapping))
			vec_push(&walk->shared_memory, { mapping->start, mapping->end });
	}
	names_init(&walk->names);
	walk->no_module = names_child(&walk->names, NULL, (struct label){});
}

void object_walk_cleanup(struct object_walk *walk)
{
	object_reader_cleanup(&walk->reader);
	vec_free(&walk->shared_memory);
	names_cleanup(&walk->names);
	table_clear(&walk->modules);
	table_clear(&walk->claims);
	vec_free(&walk->for_attributes.all);
	vec_free(&walk->for_items.all);
	vec_free(&walk->stack);
	vec_free(&walk->watched);
}

bool object_walk_can_go_on(struct object_walk *walk)
{
	if (++walk->steps % STEPS_BETWEEN_CHECKS == 0)
		walk->is_cut |= walk->request->is_cancelled ||
				clock_read_ns(CLOCK_THREAD_CPUTIME_ID) > walk->until_cpu_ns ||
				walk->stack.count + walk->watched.count > MAX_WAITING;
	return !walk->is_cut;
}

bool object_walk_claim(struct object_walk *walk, uint64_t address)
{
	uint64_t region = address / CLAIMED_BYTES,
		 word = address % CLAIMED_BYTES / sizeof(uint64_t);

	if (!walk->recent_claims || walk->recent_region != region) {
		walk->is_cut |= table_count(&walk->claims) > MAX_REGIONS;
		if (walk->is_cut)
			return false;
		walk->recent_claims = table_get(&walk->claims, &region, struct region_claims)->bits;
		walk->recent_region = region;
	}
	if (walk->recent_claims[word / 8] >> word % 8 & 1)
		return false;
	walk->recent_claims[word / 8] |= 1 << word % 8;
	return true;
}

/* Its type is NULL unless it is an object that the walk has not yet met. */
static struct object take_object(struct object_walk *walk, uint64_t address)
{
	struct object object = object_at(&walk->reader, address & ~REFERENCE_TAG);

	return object.type && object_walk_claim(walk, object.address) ? object : (struct object){};
}

void object_walk_add_slots(struct object_walk *walk, struct slots slots)
{
	if (slots.count && slots.address)
		vec_push(&walk->stack, slots);
}

/* Where a container's items are at this moment, or 0 if it has been freed. */
static uint64_t current_storage(struct object_walk *walk, struct object object)
{
	peek_forget(&walk->reader.peek, object.address, object.type->basic_bytes);
	return object_at(&walk->reader, object.address).type == object.type
		       ? items_storage(walk, object)
		       : 0;
}

/* The items may have moved into pages that were cached before. */
static void follow_watched(struct object_walk *walk, struct watched watched)
{
	watched.depth = walk->stack.count;
	peek_forget(&walk->reader.peek, watched.storage, MAX_STORAGE_HEADER_BYTES);
	if (watched.moves)
		items_follow_again(walk, watched.object, watched.name);
	else
		items_follow(walk, watched.object, watched.name);
	for (size_t i = watched.depth; i < walk->stack.count; i++) {
		const struct slots *slots = &walk->stack.items[i];

		peek_forget(&walk->reader.peek, slots->address, slots->count * slots->stride_bytes);
	}
	/* A deque's items never move. Its first block changes as they are taken. */
	if (watched.moves < MAX_MOVES && watched.object.type->kind != OBJECT_DEQUE)
		vec_push(&walk->watched, watched);
}

/* Items that were reached before the move are claimed, so none counts twice. */
static void follow_if_moved(struct object_walk *walk, struct watched watched)
{
	uint64_t storage = current_storage(walk, watched.object);

	if (storage && storage != watched.storage)
		follow_watched(walk, (struct watched){ watched.object, watched.name, storage,
						       .moves = watched.moves + 1 });
}

static void follow_items(struct object_walk *walk, struct object object, struct name *name,
			 uint64_t min_watched_length)
{
	uint64_t storage;

	if (!items_storage(walk, object) ||
	    object_length(&walk->reader, object.address) < min_watched_length) {
		items_follow(walk, object, name);
		return;
	}
	storage = current_storage(walk, object);
	if (storage)
		follow_watched(walk, (struct watched){ object, name, storage });
}

static void follow_unnamed(struct object_walk *walk, struct object object, struct name *name)
{
	if (type_has_attributes(object.type))
		attributes_follow(walk, object, name, false);
	follow_items(walk, object, name, MIN_WATCHED_LENGTH);
}

static bool is_worth_a_name(struct object_walk *walk, struct object object)
{
	enum object_kind kind = object.type->kind;

	if (kind == OBJECT_STRING || kind == OBJECT_BYTES)
		return object_length(&walk->reader, object.address) >= MIN_NAMED_LENGTH;
	return kind != OBJECT_INT && (kind != OBJECT_PLAIN || type_has_attributes(object.type));
}

void object_walk_add_named(struct object_walk *walk, struct name *parent, struct label label,
			   uint64_t address)
{
	struct object object = take_object(walk, address);
	struct name *name;

	/* A variable that an inner function uses is kept in a cell. */
	if (object_is(object, OBJECT_CELL))
		object = take_object(walk, walk_field(walk, object.address, CELL_CONTENTS));
	if (!object.type)
		return;
	if (!is_worth_a_name(walk, object)) {
		follow_unnamed(walk, object, parent);
		return;
	}
	name = names_child(&walk->names, parent, label);
	if (name != parent)
		name->type = object.type;
	if (walk->for_items.all.count >= MAX_WAITING) {
		follow_unnamed(walk, object, name);
		return;
	}
	if (type_has_attributes(object.type))
		vec_push(&walk->for_attributes.all, { object, name });
	vec_push(&walk->for_items.all, { object, name });
}

static bool take_next(struct waiting_queue *queue, struct waiting *next)
{
	if (queue->next == queue->all.count) {
		queue->next = queue->all.count = 0;
		return false;
	}
	*next = queue->all.items[queue->next++];
	return true;
}

void object_walk_follow_names(struct object_walk *walk)
{
	for (struct waiting next;
	     object_walk_can_go_on(walk) && take_next(&walk->for_attributes, &next);)
		attributes_follow(walk, next.object, next.name, true);
}

static void follow_next_slot(struct object_walk *walk)
{
	struct slots *slots = vec_last(&walk->stack);
	struct object object = take_object(walk, walk_word(walk, slots->address));
	struct name *name = slots->name;

	slots->address += slots->stride_bytes;
	if (!--slots->count)
		walk->stack.count--;
	if (object.type)
		follow_unnamed(walk, object, name);
}

static void empty_stack(struct object_walk *walk)
{
	while ((walk->stack.count || walk->watched.count) && object_walk_can_go_on(walk)) {
		if (walk->watched.count && vec_last(&walk->watched)->depth >= walk->stack.count)
			follow_if_moved(walk, walk->watched.items[--walk->watched.count]);
		else
			follow_next_slot(walk);
	}
}

/* A suspended coroutine can be among any items, and its variables are new names. */
void object_walk_follow_items(struct object_walk *walk)
{
	struct waiting next;

	for (;;) {
		empty_stack(walk);
		object_walk_follow_names(walk);
		if (!object_walk_can_go_on(walk))
			return;
		if (!take_next(&walk->for_items, &next)) {
			if (!walk->stack.count)
				return;
			continue;
		}
		/* It may have been freed while it waited. */
		if (object_at(&walk->reader, next.object.address).type == next.object.type)
			follow_items(walk, next.object, next.name, MIN_WATCHED_NAMED_LENGTH);
	}
}

struct waiting_queue object_walk_set_libraries_aside(struct object_walk *walk)
{
	struct waiting_queue all = walk->for_items, aside = {};

	walk->for_items = (struct waiting_queue){};
	vec_for_each(each, &all.all)
		vec_push(each->name->is_of_library ? &aside.all : &walk->for_items.all, *each);
	vec_free(&all.all);
	return aside;
}

void object_walk_put_back(struct object_walk *walk, struct waiting_queue aside)
{
	vec_append(&walk->for_items.all, aside.all.items, aside.all.count);
	vec_free(&aside.all);
}
