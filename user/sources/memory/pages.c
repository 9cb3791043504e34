/* Resident pages by the stack that first touched them: sampled faults, less what is unmapped. */

#include <bpf/bpf.h>

#include "sources/memory/copies.h"
#include "sources/memory/fault_period.h"
#include "stacks/unwind/unwinder.h"

#include "pages.skel.h"

#define SAMPLES_PER_BUDGET_PERCENT 30 /* a second */
/* Faults are sampled again once the hook has stayed on for this long after a rest. */
#define SETTLING_NS (4 * TICK_NS)
#define MAX_EXTENTS (1 << 18)

/* A sample, and the addresses whose release retires it. */
struct extent {
	uint64_t start;
	uint64_t end;
	uint64_t bytes;
	uint64_t faults;
	uint64_t born_ns;
	uint32_t stack;
};

typedef vec(struct extent) extent_vec;

struct pages_source {
	struct source base;
	struct pages_bpf *bpf;
	struct table extents; /* an extent_vec, sorted and without overlaps, by process id */
	uint64_t resumed_ns;  /* when the hook came back on, until faults are sampled again */
	uint64_t epoch_ns;    /* when that last began, or UINT64_MAX between epochs */
	struct fault_period period;
	uint64_t seen_ns; /* when the period was last chosen, and the tally's events by then */
	uint64_t seen_events;
};

/* The process whose extents are being changed, and when. */
struct change {
	struct source *source;
	const struct event *event;
	extent_vec *extents;
};

static int pages_load(struct source *source, struct error *err)
{
	static const int kinds[] = { PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ };
	struct pages_source *pages = (void *)source;
	int result;

	source->event_ns = FAULT_COUNT_NS;
	pages->bpf = source_open_object(source, pages);
	pages->bpf->rodata->sample_quota_ns =
		config_quota_ns(source->context->config, SAMPLES_PER_BUDGET_PERCENT);
	pages->bpf->rodata->counts_per_run = COUNTS_PER_FAULT_RUN;
	pages->bpf->bss->minor_period = 1;
	result = source_load_object(source, err);
	for (size_t i = 0; i < ARRAY_SIZE(kinds) && !result; i++) {
		struct cpu_event fault = { { PERF_TYPE_SOFTWARE, .config = kinds[i],
					     .sample_period = 1 } };

		result = cpu_events_add(&source->events, &fault, pages->bpf->progs.on_fault,
					"sample page faults", err);
	}
	return result;
}

static void write_extent(const struct change *change, enum record_type type,
			 const struct extent *extent)
{
	const struct event *event = change->event;

	if (extent->bytes)
		source_write(
			change->source, type, event->time_ns, event->target.process,
			.block = { .tid = event->tid,
				   .stack = extent->stack,
				   .age_ns = event->time_ns - MIN(extent->born_ns, event->time_ns),
				   .pool = POOL_RESIDENT,
				   .weight_bytes = extent->bytes,
				   .count = extent->faults });
}

/* Returns the index of the first extent at or after the address, having split any that spans it. */
static size_t split_at(extent_vec *extents, uint64_t address)
{
	size_t count = vec_count_until(extents, end, address);
	struct extent *low = count < extents->count ? &extents->items[count] : NULL, high;
	double share;

	if (!low || low->start >= address)
		return count;
	share = (double)(address - low->start) / (double)(low->end - low->start);
	high = *low;
	low->end = high.start = address;
	low->bytes = (uint64_t)((double)low->bytes * share);
	low->faults = (uint64_t)((double)low->faults * share);
	high.bytes -= low->bytes;
	high.faults -= low->faults;
	vec_insert(extents, count + 1, high);
	return count + 1;
}

static extent_vec take_range(extent_vec *extents, uint64_t start, uint64_t end)
{
	size_t first = split_at(extents, start), count = split_at(extents, end) - first;
	extent_vec taken = {};

	if (count)
		vec_append(&taken, extents->items + first, count);
	vec_remove(extents, first, count);
	return taken;
}

static void retire(const struct change *change, uint64_t start, uint64_t end)
{
	scoped(vec) extent_vec taken = take_range(change->extents, start, end);

	vec_for_each(extent, &taken)
		write_extent(change, RECORD_FREE, extent);
}

static void move(const struct change *change, const struct release_event *event)
{
	scoped(vec) extent_vec taken = take_range(change->extents, event->start, event->end);

	retire(change, event->moved_to, event->moved_to + (event->end - event->start));
	vec_for_each(extent, &taken) {
		extent->start += event->moved_to - event->start;
		extent->end += event->moved_to - event->start;
		vec_insert(change->extents, split_at(change->extents, extent->start), *extent);
	}
}

/* A page that faults again had been taken away unseen, as by reclaim. */
static void touch(const struct change *change, struct process *process,
		  const struct stack_event *event)
{
	struct extent extent = { .start = event->touch.start,
				 .end = event->touch.end,
				 .bytes = event->touch.pages * PAGE_BYTES,
				 .faults = event->touch.faults +
					   process->memory.copied.carried_faults,
				 .born_ns = event->head.time_ns,
				 .stack = unwinder_stack(&process->space, event) };
	uint64_t copies = copies_in_sample(change->source->context, process, event);

	source_note_phase(change->source, process, extent.stack);
	if (copies)
		source_write(change->source, RECORD_COPY, extent.born_ns, process->id,
			     .copy = { extent.stack, copies * PAGE_BYTES });
	process->memory.copied.carried_faults = extent.bytes ? 0 : extent.faults;
	if (extent.start >= extent.end || !extent.bytes)
		return;
	if (change->extents->count >= MAX_EXTENTS) {
		source_caveat(change->source, CAVEAT_TOO_MANY_FAULT_SAMPLES, .number = MAX_EXTENTS);
		return;
	}
	retire(change, extent.start, extent.end);
	vec_insert(change->extents, split_at(change->extents, extent.start), extent);
	write_extent(change, RECORD_ALLOC, &extent);
}

static void pages_consume(struct source *source, struct process *process, const struct event *event)
{
	struct table *table = &((struct pages_source *)source)->extents;
	const struct release_event *release = (const void *)event;
	const struct stack_event *sample = (const void *)event;
	struct change change = { source, event };

	if (event->type == EVENT_TOUCH && !process->is_stand_in &&
	    event->time_ns >= ((struct pages_source *)source)->epoch_ns &&
	    (sample->touch.pages || sample->touch.faults)) {
		if (((struct pages_source *)source)->epoch_ns && !table_find(table, &process->id))
			source_write(source, RECORD_EPOCH_START, event->time_ns, process->id,
				     .epoch.pool = POOL_RESIDENT);
		change.extents = table_get(table, &process->id, extent_vec);
		touch(&change, process, sample);
		return;
	}
	if (event->type != EVENT_RELEASE && event->type != EVENT_EXEC_BEGINS &&
	    event->type != EVENT_EXIT)
		return;
	change.extents = table_find(table, &process->id);
	if (!change.extents)
		return;
	if (event->type != EVENT_RELEASE) {
		source_write(
			source, RECORD_POOL_END, event->time_ns, process->id,
			.epoch = { .pool = POOL_RESIDENT, .by_exec = event->type != EVENT_EXIT });
		vec_free(change.extents);
		table_remove(table, change.extents);
	} else if (release->moved_to) {
		move(&change, release);
	} else {
		retire(&change, release->start, release->end);
	}
}

static void pages_flush(struct source *source, uint64_t time_ns)
{
	const struct pages_bpf__bss *counts = ((struct pages_source *)source)->bpf->bss;

	source_write_cost(source, time_ns, source_tally(source).cost_ns,
			  counts->lost_events + counts->lost_releases);
	if (counts->lost_events)
		source_caveat(source, CAVEAT_LOST_FAULT_SAMPLES);
	if (counts->lost_releases)
		source_caveat(source, CAVEAT_LOST_UNMAPPINGS);
}

static void forget_extents(struct source *source)
{
	struct pages_source *pages = (void *)source;

	table_for_each(extent_vec, extents, &pages->extents)
		vec_free(extents);
	table_clear(&pages->extents);
}

/* With unmappings unseen, pages would seem to stay. So a rest ends an epoch, as a pool's does. */
static bool pages_set_resting(struct source *source, bool is_resting)
{
	struct pages_source *pages = (void *)source;

	pages->resumed_ns = is_resting ? 0 : now_ns();
	if (!is_resting)
		return source_resume_hooks(source);
	source_rest_hook(&pages->bpf->links.on_system_call);
	cpu_events_switch(&source->events, false);
	table_for_each(const extent_vec, extents, &pages->extents)
		source_write(source, RECORD_EPOCH_STOP, now_ns(),
			     *(const uint32_t *)table_key(extents), .epoch.pool = POOL_RESIDENT);
	forget_extents(source);
	pages->epoch_ns = UINT64_MAX;
	return true;
}

static void choose_period(struct pages_source *pages, uint64_t time_ns)
{
	struct source *source = &pages->base;
	struct pages_bpf__bss *shared = pages->bpf->bss;
	struct fault_news news = {
		take_delta(time_ns, &pages->seen_ns),
		take_delta(source_tally(source).events, &pages->seen_events) * FAULT_COUNT_NS,
		__atomic_exchange_n(&shared->had_huge_page, false, __ATOMIC_RELAXED),
	};
	uint32_t period =
		fault_period_next(&pages->period, news, source->context->config->budget_percent);
	struct cpu_events minor = source->events;

	if (period == shared->minor_period)
		return;
	/* The minor faults' events were added first. */
	minor.leaders.count /= 2;
	shared->minor_period = period;
	cpu_events_set_period(&minor, period);
}

/* What a process has gained during the rest is not for its next sample to stand for. */
static void pages_tick(struct source *source, uint64_t time_ns)
{
	struct pages_source *pages = (void *)source;

	if (source->mode != MODE_EXACT)
		choose_period(pages, time_ns);
	if (source->is_resting || !pages->resumed_ns || time_ns < pages->resumed_ns + SETTLING_NS)
		return;
	table_for_each(const struct process, process, &source->context->processes)
		bpf_map_delete_elem(bpf_map__fd(pages->bpf->maps.samplers), &process->space.id);
	pages->resumed_ns = 0;
	pages->epoch_ns = now_ns();
	pages->bpf->bss->epoch++;
	cpu_events_switch(&source->events, true);
}

const struct source_ops pages_ops = {
	.purpose = "resident memory, by the stack that first touched it",
	.size_bytes = sizeof(struct pages_source),
	.caveat = CAVEAT_SAMPLED_FAULTS,
	.rest_caveat = CAVEAT_RESTED,
	.leeway = LEEWAY_ALL_OR_NOTHING,
	.load = pages_load,
	.attach = source_attach_object,
	.consume = pages_consume,
	.tick = pages_tick,
	.set_resting = pages_set_resting,
	.flush = pages_flush,
	.destroy = forget_extents,
};
