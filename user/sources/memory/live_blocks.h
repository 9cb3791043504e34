/* A process's live blocks in one pool, with their stacks, kept in step with the kernel's map. */
#pragma once

#include "pool_maps.h"
#include "sources/source.h"

void live_blocks_allocate(const struct pool_place *place, const struct stack_event *event,
			  uint32_t stack);
void live_blocks_free(const struct pool_place *place, const struct free_event *event);

/* Writes the frees that the ring had no room for: those blocks are no longer in the map. */
void live_blocks_infer_frees(const struct pool_place *place, int map,
			     struct block_generation generation, uint64_t unsent_frees,
			     uint64_t time_ns);

/* Removes from the map the blocks of generations that are over, which are the table's keys. */
void live_blocks_sweep(int map, const struct table *generations);
