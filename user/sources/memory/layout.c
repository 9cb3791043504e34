/* What each process's resident memory is made of, looked at now and then from outside. */
#include "sources/memory/allocator.h"
#include "sources/memory/glibc_heap.h"
#include "sources/round_robin.h"

#define MAX_GUARD_BYTES (64 << 10)
#define SURVEY_LIMIT_NS (250 * NS_PER_MS)
#define LAST_SURVEY_LIMIT_NS (100 * NS_PER_MS)
#define REST_NS (150 * NS_PER_MS)
#define SURVEY_TRIES 2

struct layout_source {
	struct source base;
	struct round_robin turns;
};

struct look {
	struct residency residency;
	struct record record;
	uint64_t guard_end;
	uint64_t anonymous_mapped_bytes;
};

/* A thread's stack is known by the small inaccessible mapping below it. */
static void add_mapping(struct look *look, const struct proc_mapping *mapping)
{
	uint64_t size_bytes = mapping->end - mapping->start;

	if (mapping->inode) {
		look->record.layout.mapped_file_bytes += size_bytes;
		return;
	}
	if (strcmp(mapping->path, "[stack]") == 0 || strstr(mapping->path, "pthread stack") ||
	    (mapping->start == look->guard_end && mapping->permissions[1] == 'w' &&
	     size_bytes <= MAX_BLOCK_BYTES))
		look->record.layout.stack_bytes +=
			residency_bytes(&look->residency, mapping->start, mapping->end);
	if (mapping->permissions[0] == '-' && size_bytes <= MAX_GUARD_BYTES)
		look->guard_end = mapping->end;
	look->anonymous_mapped_bytes += size_bytes;
}

static struct heap_bytes survey_blocks(struct look *look, const struct process_memory *memory)
{
	uint64_t total_bytes = residency_bytes_of(&look->residency, &memory->heap_pages),
		 live_bytes = 0;

	table_for_each(const struct block, block, &memory->pools[POOL_HEAP].by_serial) {
		if (block->size_bytes <= MAX_BLOCK_BYTES)
			live_bytes += residency_bytes(&look->residency, block->address,
						      block->address + block->size_bytes);
	}
	return (struct heap_bytes){ live_bytes, total_bytes - MIN(live_bytes, total_bytes) };
}

static void survey_heap(struct look *look, const struct process *process, struct walk_limit limit)
{
	typeof(look->record.layout) *layout = &look->record.layout;
	unsigned int allocators = process->memory.allocators &
				  (ALLOCATOR_GLIBC | ALLOCATOR_OTHER | ALLOCATOR_UNKNOWN);
	uint64_t room_bytes = layout->anonymous_bytes - layout->stack_bytes;
	struct heap_bytes bytes = {};

	if (process->memory.pools[POOL_HEAP].is_whole && !(allocators & ALLOCATOR_UNKNOWN)) {
		bytes = survey_blocks(look, &process->memory);
		layout->survey = SURVEY_BLOCKS;
	}
	for (int i = 0; i < SURVEY_TRIES && !layout->survey && allocators == ALLOCATOR_GLIBC &&
			!process_memory_is_loading(&process->memory);
	     i++) {
		if (glibc_heap_walk(&look->residency, process->pid, limit, &bytes))
			layout->survey = SURVEY_CHUNKS;
	}
	if (!layout->survey)
		return;
	layout->heap_live_bytes = MIN(bytes.live_bytes, room_bytes);
	layout->heap_free_bytes = MIN(bytes.free_bytes, room_bytes - layout->heap_live_bytes);
}

static bool read_kib(const char *text, const char *label, uint64_t *bytes)
{
	bool is_there = proc_field(text, label, bytes);

	*bytes *= 1024;
	return is_there;
}

static bool read_status(pid_t pid, struct record *record)
{
	char text[4096];

	*record = (struct record){ RECORD_LAYOUT };
	proc_read(text, sizeof(text), "/proc/%d/status", proc_live_thread(pid));
	read_kib(text, "VmSwap:", &record->layout.swapped_bytes);
	return read_kib(text, "RssAnon:", &record->layout.anonymous_bytes) &&
	       read_kib(text, "RssFile:", &record->layout.file_bytes) &&
	       read_kib(text, "RssShmem:", &record->layout.shared_bytes);
}

static void look_at(struct source *source, const struct process *process, struct walk_limit limit)
{
	scoped(memory) struct look *look = xcalloc(1, sizeof(*look));
	typeof(look->record.layout) *layout = &look->record.layout;
	struct record after;

	if (process->memory.is_ending || !read_status(process->pid, &look->record))
		return;
	look->record.time_ns = now_ns();
	look->record.process = process->id;
	residency_open(&look->residency, process->pid);
	proc_for_each_mapping(mapping, process->pid)
		add_mapping(look, mapping);
	layout->stack_bytes = MIN(layout->stack_bytes, layout->anonymous_bytes);
	layout->reserved_bytes =
		look->anonymous_mapped_bytes -
		MIN(layout->anonymous_bytes + layout->swapped_bytes, look->anonymous_mapped_bytes);
	survey_heap(look, process, limit);
	/* If much has gone meanwhile, as at an exit, the parts would not add up. */
	if (!look->residency.has_failed && read_status(process->pid, &after) &&
	    after.layout.anonymous_bytes >= layout->anonymous_bytes / 8 * 7)
		source_write_record(source, &look->record);
	residency_cleanup(&look->residency);
}

/* What it leaves behind when it stops working may be all there is to see before it exits. */
static bool has_come_to_rest(const struct process *process)
{
	uint64_t rests_ns = process->memory.ran_ns + REST_NS;

	return process->memory.looked_ns < rests_ns && now_ns() > rests_ns &&
	       !process_memory_is_loading(&process->memory);
}

static void layout_tick(struct source *source, uint64_t time_ns)
{
	struct round_robin *turns = &((struct layout_source *)source)->turns;
	struct process *process = round_robin_begin(turns, source->context, NULL, has_come_to_rest);

	if (!process)
		return;
	if (!process_memory_is_loading(&process->memory))
		process->memory.looked_ns = now_ns();
	look_at(source, process,
		(struct walk_limit){ now_ns() + SURVEY_LIMIT_NS, source->context->has_backlog });
	round_robin_end(turns);
}

static void layout_set_active(struct source *source, bool active, uint64_t time_ns)
{
	uint64_t deadline_ns = now_ns() + LAST_SURVEY_LIMIT_NS;

	table_for_each(const struct process, process, &source->context->processes) {
		if (!active && !process->is_stand_in && now_ns() < deadline_ns)
			look_at(source, process, (struct walk_limit){ deadline_ns });
	}
}

static void layout_consume(struct source *source, struct process *process,
			   const struct event *event)
{
	const struct release_event *release = (const void *)event;

	process->memory.ran_ns = now_ns();
	if (event->type == EVENT_RELEASE && !release->stays_mapped)
		page_set_remove(&process->memory.heap_pages, release->start, release->end);
}

const struct source_ops layout_ops = {
	.purpose = "what resident memory is made of, and fragmentation",
	.size_bytes = sizeof(struct layout_source),
	.caveat = CAVEAT_POLLED,
	.set_active = layout_set_active,
	.consume = layout_consume,
	.tick = layout_tick,
};
