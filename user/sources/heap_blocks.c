#include "sources/heap_blocks.h"

#include <bpf/bpf.h>

#include "stacks/unwinder.h"

#define SWEEP_BATCH 4096

struct block {
	uint64_t address;
	uint64_t size_bytes;
	uint32_t space;
	uint32_t stack;
};

void heap_blocks_allocate(struct heap_blocks *blocks, struct source *source,
			  struct process *process, const struct stack_event *event)
{
	struct block *block = table_get(&blocks->by_serial, &event->alloc.serial, struct block);

	*block = (struct block){ event->alloc.address, event->alloc.size_bytes,
				 event->head.target.space, unwinder_stack(&process->space, event) };
	source_write(source, RECORD_ALLOC, event->head.time_ns, process->id,
		     .block = { event->head.tid, block->stack, block->size_bytes });
}

void heap_blocks_free(struct heap_blocks *blocks, struct source *source,
		      const struct free_event *event)
{
	struct block *block = table_find(&blocks->by_serial, &event->serial);

	if (!block) {
		blocks->inferred_frees--;
		return;
	}
	source_write(source, RECORD_FREE, event->head.time_ns, event->head.target.process,
		     .block = { event->head.tid, block->stack, block->size_bytes });
	table_remove(&blocks->by_serial, block);
}

static bool is_live(int map, const struct block *block)
{
	struct heap_key key = { .address = block->address, .space = block->space };
	struct heap_block held;

	return bpf_map_lookup_elem(map, &key, &held) == 0 &&
	       (held.serial == *(const uint64_t *)table_key(block) ||
		held.serial == HEAP_SERIAL_PENDING);
}

void heap_blocks_infer_frees(struct heap_blocks *blocks, struct source *source, uint32_t process,
			     int map, uint64_t unsent_frees, uint64_t time_ns)
{
	if (!unsent_frees || blocks->inferred_frees >= (int64_t)unsent_frees)
		return;
	table_for_each(struct block, block, &blocks->by_serial) {
		if (is_live(map, block))
			continue;
		source_write(source, RECORD_FREE, time_ns, process,
			     .block = { 0, block->stack, block->size_bytes });
		table_remove(&blocks->by_serial, block);
		blocks->inferred_frees++;
	}
}

void heap_blocks_sweep(int map, const struct table *spaces)
{
	scoped(memory) struct heap_key *keys = xcalloc(SWEEP_BATCH, sizeof(*keys));
	scoped(memory) struct heap_block *values = xcalloc(SWEEP_BATCH, sizeof(*values));
	uint64_t position = 0;

	for (int result = 0; result == 0;) {
		uint32_t count = SWEEP_BATCH, dead = 0;

		result =
			bpf_map_lookup_batch(map, &position, &position, keys, values, &count, NULL);
		for (uint32_t i = 0; i < count; i++) {
			if (table_find(spaces, &keys[i].space))
				keys[dead++] = keys[i];
		}
		bpf_map_delete_batch(map, keys, &dead, NULL);
	}
}
