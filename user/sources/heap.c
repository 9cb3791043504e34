/* The heap: probes on glibc's malloc family, for each process that maps it. */
#include <errno.h>

#include "frameworks/glibc.h"
#include "probe/function.h"
#include "sources/heap_blocks.h"
#include "sources/links.h"

#include "heap.skel.h"

/* Live blocks. The governor ends `auto` long before a program has made that many. */
#define MAX_BLOCKS_AUTO (1 << 18)
#define MAX_BLOCKS_EXACT (1 << 22)
#define SWEEP_AFTER_BLOCKS 16384

struct heap_plan {
	bool is_made;
	enum allocator allocator;
	probe_point_vec entries; /* their cookies lack the account */
};

struct traced {
	int account; /* -1 until it has probes */
	link_vec links;
	struct heap_blocks blocks;
	struct heap_counts written;
	bool has_allocator; /* its current program has mapped one */
	bool is_reduced;
};

struct heap_source {
	struct source base;
	struct heap_bpf *bpf;
	struct table plans;  /* by image */
	struct table traced; /* by process id */
	struct account_pool accounts;
	struct table dead_spaces;
	uint64_t dead_blocks;
	uint64_t past_cost_ns; /* of accounts that have been returned */
	uint64_t lost_stacks;
};

static bool heap_is_off(const struct config *config)
{
	return config->heap == MODE_OFF;
}

static bool heap_is_governed(const struct config *config)
{
	return config->heap == MODE_AUTO;
}

static int heap_load(struct source *source, struct error *err)
{
	const struct calibration *calibration = &source->context->calibration;
	struct heap_source *heap = (void *)source;
	int result;

	if (*calibration->uprobe_failure.text)
		return error_set(err, -ENOTSUP, "%s", calibration->uprobe_failure.text);
	if (!calibration->return_probes_are_safe)
		return error_set(
			err, -ENOTSUP,
			"on this kernel a return probe can kill a program that uses seccomp; "
			"upgrade to Linux 6.14, or to a kernel with its uretprobe fix");
	heap->bpf = source_open_object(source, heap);
	bpf_map__set_max_entries(heap->bpf->maps.blocks, heap_is_governed(source->context->config)
								 ? MAX_BLOCKS_AUTO
								 : MAX_BLOCKS_EXACT);
	result = source_load_object(source, heap->bpf->skeleton, &heap->bpf->rodata->host, err);
	if (!result)
		source_set_idle(source, "no process mapped glibc's malloc");
	return result;
}

static const struct heap_plan *find_plan(struct heap_source *heap, struct image *image)
{
	struct heap_plan *plan = table_get(&heap->plans, &image, struct heap_plan);
	scoped(vec) allocator_function_vec functions = {};

	if (plan->is_made)
		return plan;
	plan->is_made = true;
	plan->allocator = glibc_find_allocator(image, &functions);
	vec_for_each(function, &functions) {
		scoped(placed_function) struct placed_function placed =
			function_place(image, &function->symbol, PLACE_ARGUMENTS);

		if (!placed.sites.count)
			source_caveat(&heap->base, STATUS_PARTIAL,
				      "%s in %s cannot be probed safely", function->symbol.name,
				      image->name);
		vec_for_each(site, &placed.sites) {
			union heap_cookie cookie = {};

			cookie.call = function->call;
			cookie.stepped = site->roles & SITE_STEPPED;
			vec_push(&plan->entries,
				 { placed.file_offset + site->offset, cookie.bits });
		}
	}
	return plan;
}

static struct traced *find_traced(struct heap_source *heap, uint32_t process)
{
	struct traced *traced = table_find(&heap->traced, &process);

	if (!traced) {
		traced = table_get(&heap->traced, &process, struct traced);
		traced->account = -1;
	}
	return traced;
}

static struct heap_account *account_of(struct heap_source *heap, const struct traced *traced)
{
	return &heap->bpf->bss->accounts[traced->account];
}

/* With only some of the probes, blocks would seem to leak, so they count once all are there. */
static bool attach_plan(struct heap_source *heap, struct traced *traced,
			const struct process *process, struct image *image,
			const struct heap_plan *plan)
{
	scoped(vec) probe_point_vec entries = {};
	scoped(vec) probe_point_vec returns = {};
	struct source *source = &heap->base;

	vec_for_each(point, &plan->entries) {
		union heap_cookie cookie = { .bits = point->cookie };

		cookie.account = traced->account;
		vec_push(&entries, { point->offset, cookie.bits });
		if (cookie.call != HEAP_FREE)
			vec_push(&returns, *vec_last(&entries));
	}
	if (!vec_push(&traced->links,
		      links_attach(source, process, image, heap->bpf->progs.on_entry, &entries))
		     ->id ||
	    !vec_push(&traced->links,
		      links_attach(source, process, image, heap->bpf->progs.on_return, &returns))
		     ->id) {
		links_detach_all(source, &traced->links);
		return false;
	}
	account_of(heap, traced)->active = true;
	source_set_idle(source, NULL);
	return true;
}

static void heap_arm(struct source *source, struct process *process, const struct mapping *mapping,
		     enum arming arming)
{
	struct heap_source *heap = (void *)source;
	const struct heap_plan *plan = find_plan(heap, mapping->image);
	struct traced *traced = find_traced(heap, process->id);

	traced->has_allocator |= plan->allocator != ALLOCATOR_NONE;
	if (plan->allocator == ALLOCATOR_OTHER)
		source_caveat(source, STATUS_PARTIAL,
			      "%s has a malloc of its own, which is not traced",
			      mapping->image->name);
	if (plan->allocator != ALLOCATOR_GLIBC || traced->is_reduced)
		return;
	if (!links_find(&traced->links, mapping->image) && arming != ARMING_MISSED) {
		if (traced->account < 0)
			traced->account = accounts_take(&heap->accounts, source);
		if (traced->account < 0 ||
		    !attach_plan(heap, traced, process, mapping->image, plan))
			return;
	}
	if (!links_cover(&traced->links, mapping, arming))
		source_caveat(
			source, STATUS_PARTIAL,
			"a child process or a later exec could allocate before it was probed");
}

static void heap_set_active(struct source *source, bool active, uint64_t time_ns)
{
	((struct heap_source *)source)->bpf->bss->active = active;
	table_for_each(struct process, process, &source->context->processes) {
		if (active && process->is_older)
			source_caveat(source, STATUS_EXACT,
				      "blocks from before the recording are not counted");
	}
}

#define RISE(field) take_rise(counts.field, (uint64_t *)&traced->written.field)

static void flush_traced(struct heap_source *heap, struct traced *traced, uint64_t time_ns)
{
	struct record record = { RECORD_HEAP_TOTALS, time_ns,
				 *(const uint32_t *)table_key(traced) };
	struct source *source = &heap->base;
	struct heap_counts counts;

	if (traced->account < 0)
		return;
	counts = account_of(heap, traced)->counts;
	heap_blocks_infer_frees(&traced->blocks, source, record.process,
				bpf_map__fd(heap->bpf->maps.blocks), counts.unsent_frees, time_ns);
	/* The counters move while they are copied, and frees must never seem to outrun allocations.
	 */
	counts.unknown_deallocations =
		MIN(counts.unknown_deallocations, counts.unknown_allocations);
	counts.unknown_freed_bytes =
		MIN(counts.unknown_freed_bytes, counts.unknown_allocated_bytes);
	record.heap_totals = (typeof(record.heap_totals)){
		RISE(unknown_allocations),   RISE(unknown_allocated_bytes),
		RISE(unknown_deallocations), RISE(unknown_freed_bytes),
		RISE(unmatched_frees),	     counts.peak_bytes,
	};
	capture_write(&source->context->capture, &record);
	heap->lost_stacks += record.heap_totals.allocations;
	if (record.heap_totals.allocations)
		source_caveat(source, STATUS_PARTIAL,
			      "some allocations came too fast to keep their stacks: they are in "
			      "the totals, "
			      "and in the site [unknown]");
	if (counts.untracked_allocations)
		source_caveat(source, STATUS_PARTIAL,
			      "the kernel had no room to track some blocks, which seem live even "
			      "if freed");
}

static void heap_end_program(struct source *source, struct process *process, uint64_t time_ns)
{
	struct heap_source *heap = (void *)source;
	struct traced *traced = find_traced(heap, process->id);

	if (!traced->has_allocator && !process->is_stand_in)
		source_caveat(source, STATUS_PARTIAL, "found no malloc to probe in %s",
			      process->name);
	traced->has_allocator = false;
	flush_traced(heap, traced, time_ns);
}

static void end_space(struct heap_source *heap, struct traced *traced, uint32_t space,
		      uint64_t time_ns)
{
	if (traced->account < 0)
		return;
	source_write(&heap->base, RECORD_HEAP_END, time_ns, *(const uint32_t *)table_key(traced));
	heap->dead_blocks += table_count(&traced->blocks.by_serial) +
			     traced->written.unknown_allocations -
			     traced->written.unknown_deallocations;
	table_get(&heap->dead_spaces, &(uint64_t){ space }, bool);
	table_clear(&traced->blocks.by_serial);
}

static void forget_traced(struct heap_source *heap, struct traced *traced)
{
	links_detach_all(&heap->base, &traced->links);
	if (traced->account >= 0) {
		heap->past_cost_ns += account_of(heap, traced)->cost_ns;
		*account_of(heap, traced) = (struct heap_account){};
		vec_push(&heap->accounts.returned, traced->account);
	}
	table_clear(&traced->blocks.by_serial);
	table_remove(&heap->traced, traced);
}

static void heap_consume(struct source *source, struct process *process, const struct event *event)
{
	struct heap_source *heap = (void *)source;

	if (event->type == EVENT_ALLOC)
		heap_blocks_allocate(&find_traced(heap, process->id)->blocks, source, process,
				     (const void *)event);
	else if (event->type == EVENT_FREE)
		heap_blocks_free(&find_traced(heap, process->id)->blocks, source,
				 (const void *)event);
	else if (event->type == EVENT_EXEC_BEGINS || event->type == EVENT_EXIT)
		end_space(heap, find_traced(heap, process->id), process->space.id, event->time_ns);
	if (event->type == EVENT_EXIT)
		forget_traced(heap, find_traced(heap, process->id));
}

static uint64_t heap_process_cost_ns(struct source *source, const struct process *process)
{
	struct heap_source *heap = (void *)source;
	const struct traced *traced = find_traced(heap, process->id);

	return traced->account < 0 ? 0 : account_of(heap, traced)->cost_ns;
}

/* It is all or nothing: with only some calls seen, frees would not match their blocks. */
static void heap_reduce(struct source *source, struct process *process, double kept_share)
{
	struct heap_source *heap = (void *)source;
	struct traced *traced = find_traced(heap, process->id);
	uint64_t time_ns = now_ns();

	if (traced->account < 0 || traced->is_reduced)
		return;
	traced->is_reduced = true;
	account_of(heap, traced)->active = false;
	links_detach_all(source, &traced->links);
	source_write(source, RECORD_HEAP_STOP, time_ns, process->id);
	source_caveat(source, STATUS_PARTIAL,
		      "probes came off to keep the budget, and the figures stop there; --heap "
		      "exact keeps them on");
}

static void heap_flush(struct source *source, uint64_t time_ns)
{
	struct heap_source *heap = (void *)source;
	uint64_t cost_ns = heap->past_cost_ns;

	table_for_each(struct traced, traced, &heap->traced) {
		flush_traced(heap, traced, time_ns);
		cost_ns += traced->account < 0 ? 0 : account_of(heap, traced)->cost_ns;
	}
	source_write_cost(source, time_ns, cost_ns,
			  heap->lost_stacks + heap->bpf->bss->uncounted_calls);
	if (heap->bpf->bss->uncounted_calls)
		source_caveat(source, STATUS_PARTIAL,
			      "the kernel had no memory to follow some calls");
	if (heap->dead_blocks >= SWEEP_AFTER_BLOCKS && heap->bpf->bss->active) {
		heap_blocks_sweep(bpf_map__fd(heap->bpf->maps.blocks), &heap->dead_spaces);
		table_clear(&heap->dead_spaces);
		heap->dead_blocks = 0;
	}
}

static void heap_destroy(struct source *source)
{
	struct heap_source *heap = (void *)source;

	table_for_each(struct traced, traced, &heap->traced)
		forget_traced(heap, traced);
	table_for_each(struct heap_plan, plan, &heap->plans)
		vec_free(&plan->entries);
	table_clear(&heap->plans);
	table_clear(&heap->dead_spaces);
	vec_free(&heap->accounts.returned);
	heap_bpf__destroy(heap->bpf);
}

const struct source_ops heap_ops = {
	.name = "heap",
	.purpose = "malloc and its kin, by stack",
	.size_bytes = sizeof(struct heap_source),
	.is_off = heap_is_off,
	.load = heap_load,
	.arm = heap_arm,
	.set_active = heap_set_active,
	.consume = heap_consume,
	.is_governed = heap_is_governed,
	.process_cost_ns = heap_process_cost_ns,
	.reduce = heap_reduce,
	.end_program = heap_end_program,
	.flush = heap_flush,
	.destroy = heap_destroy,
};
