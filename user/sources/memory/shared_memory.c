/*
 * The shared memory that each process keeps in being by mapping it. A page of that takes RAM though
 * no process has it resident, as when a worker has filled a batch and then let go of it.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "sources/memory/sharing.h"
#include "sources/round_robin.h"

#define MIN_CHANGE_BYTES (1 << 20)
#define GAP_WITHOUT_ANY_NS (500 * NS_PER_MS)
#define BLOCK_BYTES 512

struct shared_memory_source {
	struct source base;
	struct round_robin turns;
};

static bool differ(uint64_t bytes, uint64_t other_bytes)
{
	return llabs((int64_t)(bytes - other_bytes)) >= MIN_CHANGE_BYTES;
}

/* By what is cheap to know: all that it maps, and the shared memory that it has resident. */
static bool has_changed(const struct process *process)
{
	const struct process_memory *memory = &process->memory;

	return (differ(memory->virtual_bytes, memory->shared.virtual_bytes) ||
		differ(memory->resident_shared_bytes, memory->shared.resident_bytes)) &&
	       !process_memory_is_loading(memory) && !memory->is_ending &&
	       (memory->shared.bytes >= MIN_CHANGE_BYTES ||
		now_ns() > memory->shared.looked_ns + GAP_WITHOUT_ANY_NS);
}

/* A segment takes the blocks that have been written, whatever part of it is mapped. */
static uint64_t kept_bytes(pid_t pid, uint64_t *mapped_bytes)
{
	scoped(table) struct table segments = {};
	uint64_t bytes = 0;

	proc_for_each_mapping(mapping, pid) {
		scoped(memory) char *path = NULL;
		bool *is_counted;
		struct statx status;

		if (!proc_is_shared_memory(mapping))
			continue;
		*mapped_bytes += mapping->end - mapping->start;
		is_counted = table_get(&segments,
				       (&(uint64_t[]){ mapping->device, mapping->inode }), bool);
		if (*is_counted)
			continue;
		*is_counted = true;
		path = string_printf("/proc/%d/map_files/%jx-%jx", pid, (uintmax_t)mapping->start,
				     (uintmax_t)mapping->end);
		/* A container can mount anything at /dev/shm, so no file system is waited for. */
		if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_BLOCKS, &status) == 0)
			bytes += status.stx_blocks * BLOCK_BYTES;
	}
	return bytes;
}

static void look_at(struct source *source, struct process *process, uint64_t time_ns)
{
	struct process_memory *memory = &process->memory;
	struct kept_shared_memory before = memory->shared;
	uint64_t mapped_bytes = 0, bytes = kept_bytes(process->pid, &mapped_bytes);
	struct resident_status status;

	memory->shared.looked_ns = time_ns;
	/* If it has exited meanwhile, so has its list of mappings ended early. */
	if (!resident_status_read(process->pid, &status))
		return;
	memory->resident_shared_bytes = status.shared_memory_bytes;
	memory->shared = (struct kept_shared_memory){ bytes, status.shared_memory_bytes,
						      memory->virtual_bytes, time_ns };
	if (bytes == before.bytes && status.shared_memory_bytes == before.resident_bytes)
		return;
	source_set_idle(source, CAVEAT_NONE);
	source_write(
		source, RECORD_SHARED_MEMORY, time_ns, process->id,
		.shared_memory = { bytes, process_memory_untouched_bytes(memory), mapped_bytes });
}

static void shared_memory_tick(struct source *source, uint64_t time_ns)
{
	struct round_robin *turns = &((struct shared_memory_source *)source)->turns;
	struct process *process = round_robin_begin(turns, source->context, has_changed, NULL);

	if (!process)
		return;
	look_at(source, process, time_ns);
	round_robin_end(turns);
}

const struct source_ops shared_memory_ops = {
	.purpose = "the shared memory that each process keeps",
	.size_bytes = sizeof(struct shared_memory_source),
	.caveat = CAVEAT_POLLED,
	.idle = CAVEAT_NO_SHARED_MEMORY,
	.tick = shared_memory_tick,
};
