#include "sources/memory/live_blocks.h"

#include <bpf/bpf.h>

#include "sources/memory/large_blocks.h"
#include "sources/python/layers.h"

#define SWEEP_BATCH 4096

static struct live_blocks *blocks_of(const struct pool_place *place)
{
	return &place->process->memory.pools[place->kind];
}

static void write_block(const struct pool_place *place, enum record_type type,
			const struct block *block, uint32_t tid, uint64_t time_ns)
{
	source_write(place->source, type, time_ns, place->process->id,
		     .block = { .tid = tid,
				.stack = block->stack,
				.size_bytes = block->size_bytes,
				.age_ns = time_ns - MIN(block->born_ns, time_ns),
				.pool = place->kind,
				.weight_bytes = block->weight_bytes,
				.count = block->count,
				.layer = block->layer });
}

void live_blocks_allocate(const struct pool_place *place, const struct stack_event *event,
			  uint32_t stack)
{
	struct live_blocks *blocks = blocks_of(place);
	struct block *block = table_get(&blocks->by_serial, &event->alloc.serial, struct block);

	*block = (struct block){ .address = event->alloc.address,
				 .size_bytes = event->alloc.size_bytes,
				 .born_ns = event->head.time_ns,
				 .stack = stack };
	if (place->kind == POOL_TENSOR)
		block->layer = layers_identify(place->source, place->process, &event->modules);
	if (event->alloc.weight_bytes != event->alloc.size_bytes || event->alloc.count != 1) {
		block->weight_bytes = event->alloc.weight_bytes;
		block->count = event->alloc.count;
	}
	write_block(place, RECORD_ALLOC, block, event->head.tid, block->born_ns);
	trend_add(&blocks->trend, (struct level){ block->born_ns, blocks->live_bytes });
	blocks->live_bytes += block->weight_bytes ?: block->size_bytes;
	if (block->size_bytes > MAX_BLOCK_BYTES || block->address >> 56)
		return;
	if (place->kind == POOL_HEAP && blocks->is_whole)
		page_set_add(&place->process->memory.heap_pages, block->address,
			     block->address + block->size_bytes);
	if (block->size_bytes >= place->source->context->config->large_bytes)
		large_blocks_add(&blocks->large, block);
}

static void remove_block(const struct pool_place *place, struct block *block, uint32_t tid,
			 uint64_t time_ns)
{
	struct live_blocks *blocks = blocks_of(place);

	write_block(place, RECORD_FREE, block, tid, time_ns);
	blocks->live_bytes -= block->weight_bytes ?: block->size_bytes;
	if (block->size_bytes >= place->source->context->config->large_bytes)
		large_blocks_remove(place, block, time_ns);
	table_remove(&blocks->by_serial, block);
}

void live_blocks_free(const struct pool_place *place, const struct free_event *event)
{
	struct block *block = table_find(&blocks_of(place)->by_serial, &event->serial);

	if (block)
		remove_block(place, block, event->head.tid, event->head.time_ns);
	else
		blocks_of(place)->inferred_frees--;
}

static bool is_live(int map, const struct block *block, struct block_generation generation)
{
	struct block_value held;

	return bpf_map_lookup_elem(map, &(struct block_key){ block->address, generation }, &held) ==
		       0 &&
	       (held.serial == *(const uint64_t *)table_key(block) ||
		held.serial == SERIAL_PENDING);
}

void live_blocks_infer_frees(const struct pool_place *place, int map,
			     struct block_generation generation, uint64_t unsent_frees,
			     uint64_t time_ns)
{
	struct live_blocks *blocks = blocks_of(place);

	if (!unsent_frees || blocks->inferred_frees >= (int64_t)unsent_frees)
		return;
	table_for_each(struct block, block, &blocks->by_serial) {
		if (is_live(map, block, generation))
			continue;
		remove_block(place, block, 0, time_ns);
		blocks->inferred_frees++;
	}
}

void live_blocks_sweep(int map, const struct table *generations)
{
	scoped(memory) struct block_key *keys = xcalloc(SWEEP_BATCH, sizeof(*keys));
	scoped(memory) struct block_value *values = xcalloc(SWEEP_BATCH, sizeof(*values));
	uint64_t position = 0;

	for (int result = 0; result == 0;) {
		uint32_t count = SWEEP_BATCH, dead = 0;

		result =
			bpf_map_lookup_batch(map, &position, &position, keys, values, &count, NULL);
		for (uint32_t i = 0; i < count; i++) {
			if (table_find(generations, &keys[i].generation))
				keys[dead++] = keys[i];
		}
		bpf_map_delete_batch(map, keys, &dead, NULL);
	}
}
