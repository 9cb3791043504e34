/* One process's live blocks whose stacks are known, kept in step with the kernel's map of them. */
#pragma once

#include "heap_maps.h"
#include "sources/source.h"

struct heap_blocks {
	struct table by_serial;
	/* Frees that were inferred from the kernel's map, less those whose event came after all. */
	int64_t inferred_frees;
};

void heap_blocks_allocate(struct heap_blocks *blocks, struct source *source,
			  struct process *process, const struct stack_event *event);
void heap_blocks_free(struct heap_blocks *blocks, struct source *source,
		      const struct free_event *event);

/* Writes the frees that the ring had no room for: those blocks are no longer in the map. */
void heap_blocks_infer_frees(struct heap_blocks *blocks, struct source *source, uint32_t process,
			     int map, uint64_t unsent_frees, uint64_t time_ns);

/* Removes from the map the blocks of address spaces that are gone, which are the table's keys. */
void heap_blocks_sweep(int map, const struct table *spaces);
