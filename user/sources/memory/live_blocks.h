/* One process's live blocks in one pool, whose stacks are known, kept in step with the kernel's
 * map. */
#pragma once

#include "pool_maps.h"
#include "sources/source.h"

struct block {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t born_ns;
	uint32_t weight_bytes; /* with count, 0 unless it is a sample */
	uint32_t count;
	uint32_t stack;
};

/* Where a process's blocks of a pool go, and come from. */
struct pool_place {
	struct source *source;
	struct process *process;
	enum pool_kind kind;
};

void live_blocks_allocate(const struct pool_place *place, const struct stack_event *event,
			  uint32_t stack);
void live_blocks_free(const struct pool_place *place, const struct free_event *event);

/* Writes the frees that the ring had no room for: those blocks are no longer in the map. */
void live_blocks_infer_frees(const struct pool_place *place, int map,
			     struct block_generation generation, uint64_t unsent_frees,
			     uint64_t time_ns);

/* Removes from the map the blocks of generations that are over, which are the table's keys. */
void live_blocks_sweep(int map, const struct table *generations);
