/*
 * The walk through an interpreter's objects. Each object is charged to the first name that reaches
 * it. Variables and attributes give names, and are followed before containers, the shortest paths
 * first. What is in a container has no name of its own, as its keys are the program's data.
 */
#pragma once

#include "objects/names.h"
#include "stacks/elf/cfi.h"

/* An object whose attributes, or whose items, have yet to be followed. */
struct waiting {
	struct object object;
	struct name *name;
};

struct waiting_queue {
	vec(struct waiting) all;
	size_t next;
};

/* Words in the target's memory that may each point to an object. */
struct slots {
	uint64_t address;
	uint64_t count;
	uint64_t stride_bytes;
	struct name *name;
};

/*
 * A container that grows moves its items now and then, and their old place is soon reused. So when
 * the items have been followed, the walk looks whether they are still where they were.
 */
struct watched {
	struct object object;
	struct name *name;
	uint64_t storage; /* the address of its items */
	size_t depth;	  /* of the stack, once they have been followed */
	unsigned int moves;
};

struct object_walk {
	const struct census_request *request;
	struct object_reader reader;
	uint32_t minor_version;
	vec(struct address_range) shared_memory; /* its mappings, in order */
	struct names names;
	struct table modules; /* a struct name *, by the address of its globals */
	struct name *no_module;

	struct table claims; /* a bit for each word of memory, by region */
	uint8_t *recent_claims;
	uint64_t recent_region;

	struct waiting_queue for_attributes;
	struct waiting_queue for_items;
	vec(struct slots) stack;
	vec(struct watched) watched;
	uint64_t steps;
	uint64_t until_cpu_ns;
	bool is_cut;
};

void object_walk_begin(struct object_walk *walk, const struct census_request *request);
void object_walk_cleanup(struct object_walk *walk);

/* Call it in each turn of a loop whose length the target decides. */
bool object_walk_can_go_on(struct object_walk *walk);
/* Returns true only the first time for an address. */
bool object_walk_claim(struct object_walk *walk, uint64_t address);

/* These two only note what is to be followed. */
void object_walk_add_named(struct object_walk *walk, struct name *parent, struct label label,
			   uint64_t address);
void object_walk_add_slots(struct object_walk *walk, struct slots slots);

/* Follows the attributes of all that has a name, and theirs in turn. */
void object_walk_follow_names(struct object_walk *walk);
/* Follows all the rest. */
void object_walk_follow_items(struct object_walk *walk);

/* Takes out of the walk the containers that libraries' names have reached, or puts them back. */
struct waiting_queue object_walk_set_libraries_aside(struct object_walk *walk);
void object_walk_put_back(struct object_walk *walk, struct waiting_queue aside);

static inline uint64_t walk_word(struct object_walk *walk, uint64_t address)
{
	return object_word(&walk->reader, address);
}

static inline uint64_t walk_field(struct object_walk *walk, uint64_t object, uint64_t offset)
{
	return object_field(&walk->reader, object, offset);
}
