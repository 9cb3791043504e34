/* How large blocks are used, from resident pages, sampled faults, CPU samples and I/O. */
#include "arch/access.h"
#include "base/residency.h"
#include "sources/memory/large_blocks.h"
#include "sources/round_robin.h"

#define LOOK_LIMIT_NS (50 * NS_PER_MS)

struct usage_source {
	struct source base;
	struct round_robin turns;
};

/* The pages at its ends are shared with its neighbours, and say nothing about it. */
static void look_at_block(struct large_block *block, struct residency *residency)
{
	uint64_t start = roundup(block->start, PAGE_BYTES),
		 end = block->end - block->end % PAGE_BYTES;
	uint64_t size_bytes = block->end - block->start, bytes;

	if (start >= end || block->resident_bytes == size_bytes)
		return;
	bytes = residency_bytes(residency, start, end);
	if (residency->has_failed)
		return;
	/* If it has been freed and unmapped by now, its faults must not be forgotten. */
	if (bytes)
		block->faulted_bytes = 0;
	block->resident_bytes =
		MAX(block->resident_bytes, bytes == end - start ? size_bytes : bytes);
	block->looked_ns = now_ns();
	block->record.usage.evidence |= EVIDENCE_RESIDENCY;
}

static void look_at(struct process *process)
{
	scoped(memory) struct residency *residency = xmalloc(sizeof(*residency));
	uint64_t deadline_ns = now_ns() + LOOK_LIMIT_NS;
	struct look_place from = process->memory.next_look;

	process->memory.next_look = (struct look_place){};
	residency_open(residency, process->pid);
	for (int i = from.pool; i < TRACED_POOLS && !process->memory.next_look.address; i++) {
		vec_for_each(block, &process->memory.pools[i].large) {
			if (now_ns() > deadline_ns) {
				process->memory.next_look = (struct look_place){ i, block->start };
				break;
			}
			if (i > from.pool || block->start >= from.address)
				look_at_block(block, residency);
		}
	}
	residency_cleanup(residency);
}

static void usage_tick(struct source *source, uint64_t time_ns)
{
	struct usage_source *usage = (void *)source;
	struct process *process =
		round_robin_begin(&usage->turns, source->context, large_blocks_exist, NULL);

	if (!process)
		return;
	look_at(process);
	round_robin_end(&usage->turns);
}

static uint64_t sampled_address(const struct process *process, const struct stack_event *sample)
{
	const struct mapping *mapping = space_mapping_at(&process->space, sample->sample.pc);
	uint8_t code[2 * ACCESS_REACH_BYTES];
	uint64_t start = mapping ? MAX(sample->sample.pc - ACCESS_REACH_BYTES, mapping->start) : 0;
	ssize_t size_bytes;

	if (!mapping)
		return 0;
	size_bytes = mapping->image
			     ? pread(mapping->image->fd, code, sizeof(code),
				     (off_t)(start - mapping->start + mapping->offset))
			     : (ssize_t)proc_read_memory(process->pid, start, code, sizeof(code));
	return access_find_address(code, MAX(size_bytes, 0), sample->sample.pc - start,
				   sample->sample.regs);
}

static void note_access(struct process *process, const struct stack_event *event)
{
	bool is_fault = event->head.type == EVENT_TOUCH;
	uint64_t address = is_fault ? event->touch.start : sampled_address(process, event);

	for (int i = 0; i < TRACED_POOLS; i++) {
		struct large_block *block = large_blocks_access(
			&process->memory.pools[i].large, address, event->head.time_ns,
			is_fault ? EVIDENCE_FAULTS : EVIDENCE_CPU_SAMPLES);

		if (block && !is_fault)
			block->record.usage.cpu_ns += event->sample.weight_ns;
		else if (block && event->head.time_ns > block->looked_ns)
			block->faulted_bytes += event->touch.pages * PAGE_BYTES;
	}
}

static void usage_consume(struct source *source, struct process *process, const struct event *event)
{
	const struct io_buffer_event *buffer = (const void *)event;

	if (event->type == EVENT_IO_BUFFER)
		large_blocks_note_bytes(process, event->time_ns,
					(struct accessed_bytes){ buffer->address,
								 buffer->size_bytes,
								 buffer->is_written, EVIDENCE_IO });
	if (event->type == EVENT_ALLOC && source->idle && large_blocks_exist(process))
		source_set_idle(source, CAVEAT_NONE);
	if ((event->type == EVENT_SAMPLE || event->type == EVENT_TOUCH) &&
	    large_blocks_exist(process))
		note_access(process, (const void *)event);
}

const struct source_ops usage_ops = {
	.purpose = "how much of each large block is touched, and how hot it is",
	.size_bytes = sizeof(struct usage_source),
	.caveat = CAVEAT_POLLED_AND_SAMPLED,
	.idle = CAVEAT_NO_LARGE_BLOCK,
	.consume = usage_consume,
	.tick = usage_tick,
};
