#include "sources/memory/large_blocks.h"

#include <bpf/bpf.h>

static size_t count_until(const large_block_vec *blocks, uint64_t address)
{
	return vec_count_until(blocks, start, address);
}

void large_blocks_add(large_block_vec *blocks, const struct block *block)
{
	struct large_block added = { .start = block->address,
				     .end = block->address + block->size_bytes,
				     .born_ns = block->born_ns,
				     .record.type = RECORD_USAGE,
				     .record.usage = { .stack = block->stack,
						       .size_bytes = block->size_bytes } };

	vec_insert(blocks, count_until(blocks, block->address), added);
}

static void write_usage(const struct pool_place *place, struct large_block *block, uint64_t time_ns)
{
	struct record *record = &block->record;

	time_ns = MAX(time_ns, MAX(block->born_ns, block->accessed_ns));
	record->time_ns = time_ns;
	record->process = place->process->id;
	record->usage.pool = place->kind;
	record->usage.age_ns = time_ns - block->born_ns;
	record->usage.idle_ns = block->accessed_ns ? time_ns - block->accessed_ns : 0;
	record->usage.touched_bytes =
		MIN(block->resident_bytes + block->faulted_bytes, record->usage.size_bytes);
	/* It was still being filled at the last look, and only some of its faults are sampled. */
	if (block->faulted_bytes)
		record->usage.evidence &= ~(uint64_t)EVIDENCE_RESIDENCY;
	source_write_record(place->source, record);
}

/* Its address can have been given out again, if its free was lost and is only now inferred. */
void large_blocks_remove(const struct pool_place *place, const struct block *block,
			 uint64_t time_ns)
{
	large_block_vec *blocks = &place->process->memory.pools[place->kind].large;

	for (size_t i = count_until(blocks, block->address);
	     i-- > 0 && blocks->items[i].start == block->address;) {
		if (blocks->items[i].born_ns == block->born_ns) {
			write_usage(place, &blocks->items[i], time_ns);
			vec_remove(blocks, i, 1);
			return;
		}
	}
}

void large_blocks_remove_all(const struct pool_place *place, uint64_t time_ns)
{
	large_block_vec *blocks = &place->process->memory.pools[place->kind].large;

	vec_for_each(block, blocks)
		write_usage(place, block, time_ns);
	blocks->count = 0;
	if (!large_blocks_exist(place->process))
		bpf_map_delete_elem(source_shared_map(place->source, "shared_large_spans"),
				    &place->process->id);
}

struct large_block *large_blocks_access(const large_block_vec *blocks, uint64_t address,
					uint64_t time_ns, enum evidence evidence)
{
	size_t count = count_until(blocks, address);
	struct large_block *block = count ? &blocks->items[count - 1] : NULL;

	if (!block || address >= block->end)
		return NULL;
	block->accessed_ns = time_ns;
	block->record.usage.accesses++;
	block->record.usage.evidence |= evidence;
	return block;
}

void large_blocks_note_bytes(struct process *process, uint64_t time_ns, struct accessed_bytes bytes)
{
	for (int i = 0; i < TRACED_POOLS; i++) {
		struct large_block *block = large_blocks_access(
			&process->memory.pools[i].large, bytes.address, time_ns, bytes.evidence);

		/* A view can have more elements than its storage. */
		if (block)
			*(bytes.is_written ? &block->record.usage.written_bytes
					   : &block->record.usage.read_bytes) +=
				MIN(bytes.size_bytes, block->end - block->start);
	}
}

bool large_blocks_exist(const struct process *process)
{
	for (int i = 0; i < TRACED_POOLS; i++) {
		if (process->memory.pools[i].large.count)
			return true;
	}
	return false;
}
