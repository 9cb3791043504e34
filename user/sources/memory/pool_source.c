#include "sources/memory/pool_source.h"

#include <bpf/bpf.h>

#include "sources/memory/large_blocks.h"
#include "stacks/unwind/unwinder.h"

#include "pool.skel.h"

/* Live blocks. The governor ends `auto` long before a program has made that many. */
#define MAX_BLOCKS_AUTO (1 << 18)
#define MAX_BLOCKS_EXACT (1 << 22)
#define SWEEP_AFTER_BLOCKS 16384
/* An event is stamped a little before it reaches the ring. */
#define SETTLING_NS (5 * NS_PER_MS)

/*
 * An epoch for growth may cost what the budget has saved, within the budget's share of these two
 * times. The rests between one process's epochs double.
 */
#define MIN_EPOCH_WORTH_NS (2 * NS_PER_S)
#define MAX_EPOCH_WORTH_NS (8 * NS_PER_S)
#define FIRST_REST_NS (20 * NS_PER_S)
/* How long the heap waits for tensors to explain the growth, and how much of it they must. */
#define TENSOR_PATIENCE_NS (2 * NS_PER_S)
#define EXPLAINED_SHARE 0.1
/* With more code than this a program is large, and its heap may overspend only so much at its
 * start. */
#define MAX_SMALL_CODE_BYTES (12 << 20)
#define LARGE_ALLOWANCE_NS (20.0 * NS_PER_MS)

enum epoch_state {
	EPOCH_NONE, /* there has been no allocator to probe */
	EPOCH_OPEN,
	EPOCH_SETTLING, /* its last events may still be on their way */
	EPOCH_CLOSED,
};

struct traced {
	struct pool_place place;
	struct pool_state_key key;
	link_vec *links; /* one for each allocator, whose id is 0 between epochs */
	enum epoch_state epoch;
	bool is_for_growth;
	bool has_lost_probes;	 /* so that no later epoch could be whole */
	struct pool_state state; /* as last read */
	struct pool_counts written;
	struct process_cost past_cost; /* of its epochs before the one in `state` */
	uint64_t forks_cost_ns; /* of this epoch's breakpoints, in forks that have inherited them */
	double allowance_ns;	/* of an epoch for growth */
	uint64_t stopped_ns;
	uint64_t rest_ns;
	uint64_t seen_growth_ns; /* the start of the growth that it has looked into */
};

int pool_source_load(struct source *source, struct error *err)
{
	static const enum source_id pools[] = { [POOL_HEAP] = SOURCE_HEAP,
						[POOL_TENSOR] = SOURCE_TENSOR,
						[POOL_CUSTOM] = SOURCE_CUSTOM };
	struct pool_source *pool = (void *)source;

	static_assert(ARRAY_SIZE(pools) == TRACED_POOLS, "each traced pool has a source");
	pool->owner = pool;
	for (enum pool_kind kind = 0; kind < TRACED_POOLS; kind++) {
		const struct pool_source *peer = (void *)source_peer(source, pools[kind]);

		if (peer == pool)
			pool->kind = kind;
		else if (peer && peer->owner)
			pool->owner = peer->owner;
	}
	pool->bpf = pool->owner->bpf ?: source_open_object(source, pool);
	source->uprobe_program = pool->bpf->progs.on_site;
	if (pool->owner != pool)
		return 0;
	pool->bpf->rodata->large_bytes = source->context->config->large_bytes;
	bpf_map__set_max_entries(pool->bpf->maps.blocks,
				 config_has_exact_pool(source->context->config) ? MAX_BLOCKS_EXACT
										: MAX_BLOCKS_AUTO);
	return source_load_object(source, err);
}

static struct traced *find_traced(struct pool_source *pool, struct process *process)
{
	struct traced *traced = table_get(&pool->traced, &process->id, struct traced);

	if (!traced->place.source) {
		traced->place = (struct pool_place){ &pool->base, process, pool->kind };
		traced->links = links_of(&pool->base, process, LINKS_STEADY);
		traced->key = (struct pool_state_key){ .process = process->id, .pool = pool->kind };
		traced->epoch = pool->base.mode == MODE_SAMPLED ? EPOCH_OPEN : EPOCH_NONE;
	}
	return traced;
}

static struct live_blocks *blocks_of(const struct traced *traced)
{
	return &traced->place.process->memory.pools[traced->place.kind];
}

static struct block_generation generation_of(const struct traced *traced)
{
	return (struct block_generation){ .space = traced->place.process->space.id,
					  .epoch = traced->state.generation.epoch };
}

/* Takes the process out of the kernel's map, so that its probes count no more. */
static void remove_state(struct pool_source *pool, struct traced *traced)
{
	if (bpf_map_lookup_and_delete_elem(bpf_map__fd(pool->bpf->maps.states), &traced->key,
					   &traced->state) == 0)
		pool->past_cost_ns += traced->state.cost_ns;
}

static void read_state(const struct pool_source *pool, struct traced *traced)
{
	if (traced->epoch == EPOCH_OPEN)
		bpf_map_lookup_elem(bpf_map__fd(pool->bpf->maps.states), &traced->key,
				    &traced->state);
}

/* With only some of the probes, blocks would seem to leak, so they count once all are there. */
static void open_epoch(struct pool_source *pool, struct traced *traced)
{
	traced->state = (struct pool_state){ .generation.epoch = ++pool->owner->last_epoch };
	traced->written = (struct pool_counts){};
	traced->forks_cost_ns = 0;
	if (bpf_map_update_elem(bpf_map__fd(pool->bpf->maps.states), &traced->key, &traced->state,
				BPF_ANY) != 0) {
		source_caveat(&pool->base, CAVEAT_TOO_MANY_PROBED,
			      .number = MAX_ARMED_PROCESSES / 2);
		links_pause(&pool->base, traced->links);
		return;
	}
	traced->epoch = EPOCH_OPEN;
	source_set_idle(&pool->base, CAVEAT_NONE);
}

/*
 * A fork has its parent's breakpoints. With uprobe_multi they trap for nothing, at a cost that no
 * probe sees, until some link to them is closed.
 */
static struct traced *find_ancestor_with_probes(const struct pool_source *pool,
						const struct process *process,
						const struct image *image)
{
	if (!pool->base.context->features.has_uprobe_multi || process->is_older ||
	    process->has_fresh_memory)
		return NULL;
	table_for_each(struct traced, other, &pool->traced) {
		if (other->epoch == EPOCH_OPEN && links_find(other->links, image) &&
		    strcmp(other->place.process->name, process->name) == 0)
			return other;
	}
	return NULL;
}

bool pool_source_arm(struct pool_source *pool, struct process *process,
		     const struct mapping *mapping, enum arming arming)
{
	struct traced *traced = find_traced(pool, process);
	bool must_shed;

	/* The first epoch of a program that is known to be too costly would be too short to use. */
	if (traced->epoch == EPOCH_NONE &&
	    table_find_bytes(&pool->costly_programs, process->name, strlen(process->name)))
		traced->epoch = EPOCH_CLOSED;
	must_shed = traced->epoch > EPOCH_OPEN &&
		    find_ancestor_with_probes(pool, process, mapping->image);
	if (pool->base.mode == MODE_SAMPLED ||
	    !links_arm(&pool->base, process, LINKS_STEADY, mapping->image, arming,
		       traced->epoch > EPOCH_OPEN && !must_shed))
		return true;
	if (must_shed)
		links_pause(&pool->base, traced->links);
	if (traced->epoch == EPOCH_NONE && links_cover(traced->links, mapping, ARMING_IN_TIME))
		open_epoch(pool, traced);
	blocks_of(traced)->is_whole &= traced->epoch == EPOCH_OPEN;
	if (links_were_refused(traced->links, mapping->image)) {
		blocks_of(traced)->is_whole = false;
		return true;
	}
	return traced->epoch > EPOCH_OPEN || links_cover(traced->links, mapping, arming);
}

static void explain_counts(struct source *source, const struct pool_counts *counts)
{
	if (counts->unknown_allocations)
		source_caveat(source, CAVEAT_LOST_ALLOCATION_STACKS);
	if (counts->untracked_allocations)
		source_caveat(source, CAVEAT_UNTRACKED_BLOCKS);
	if (counts->unseen_returns)
		source_caveat(source, CAVEAT_THROWN_CALLS);
}

#define DELTA(field) take_delta(counts.field, (uint64_t *)&traced->written.field)

static void flush_traced(struct pool_source *pool, struct traced *traced, uint64_t time_ns)
{
	struct record record = { .type = RECORD_POOL_TOTALS,
				 .time_ns = time_ns,
				 .process = traced->place.process->id };
	struct pool_counts counts;

	read_state(pool, traced);
	if ((traced->epoch != EPOCH_OPEN && traced->epoch != EPOCH_SETTLING) ||
	    !traced->state.generation.space)
		return;
	if (traced->epoch == EPOCH_SETTLING)
		record.time_ns = traced->stopped_ns;
	counts = traced->state.counts;
	live_blocks_infer_frees(&traced->place, bpf_map__fd(pool->bpf->maps.blocks),
				generation_of(traced), counts.unsent_frees, record.time_ns);
	/* The counters move while they are copied, and frees must not outrun allocations. */
	counts.unknown_deallocations =
		MIN(counts.unknown_deallocations, counts.unknown_allocations);
	counts.unknown_freed_bytes =
		MIN(counts.unknown_freed_bytes, counts.unknown_allocated_bytes);
	record.pool_totals = (typeof(record.pool_totals)){
		.allocations = DELTA(unknown_allocations),
		.allocated_bytes = DELTA(unknown_allocated_bytes),
		.deallocations = DELTA(unknown_deallocations),
		.freed_bytes = DELTA(unknown_freed_bytes),
		.unmatched_frees = DELTA(unmatched_frees),
		.peak_bytes = counts.peak_bytes,
		.pool = pool->kind,
	};
	source_write_record(&pool->base, &record);
	pool->lost_stacks += DELTA(unsent_allocations);
	blocks_of(traced)->is_whole &= !counts.unknown_allocations;
	explain_counts(&pool->base, &counts);
}

static void retire_blocks(struct pool_source *pool, struct traced *traced)
{
	struct block_generation generation = generation_of(traced);

	pool->dead_blocks += table_count(&blocks_of(traced)->by_serial) +
			     traced->written.unknown_allocations -
			     traced->written.unknown_deallocations;
	table_get(&pool->dead_generations, &generation, bool);
	live_blocks_cleanup(blocks_of(traced));
}

/* It is all or nothing: with only some calls seen, frees would not match their blocks. */
static void stop_epoch(struct pool_source *pool, struct traced *traced)
{
	if (traced->epoch != EPOCH_OPEN)
		return;
	traced->stopped_ns = now_ns();
	remove_state(pool, traced);
	traced->epoch = EPOCH_SETTLING;
	blocks_of(traced)->is_whole = false;
	links_pause(&pool->base, traced->links);
}

static void close_epoch(struct pool_source *pool, struct traced *traced)
{
	flush_traced(pool, traced, traced->stopped_ns);
	large_blocks_remove_all(&traced->place, traced->stopped_ns);
	source_write(&pool->base, RECORD_EPOCH_STOP, traced->stopped_ns, traced->place.process->id,
		     .epoch.pool = pool->kind);
	retire_blocks(pool, traced);
	traced->epoch = EPOCH_CLOSED;
}

void pool_source_reduce(struct source *source, struct process *process, double kept_share)
{
	struct pool_source *pool = (void *)source;

	stop_epoch(pool, find_traced(pool, process));
	table_get_bytes(&pool->costly_programs, process->name, strlen(process->name), sizeof(bool));
	source_caveat(source, CAVEAT_OVER_BUDGET);
}

void pool_source_disarmed(struct source *source, struct process *process, const struct caveat *loss)
{
	struct traced *traced = find_traced((void *)source, process);

	if (loss) {
		traced->has_lost_probes = true;
		stop_epoch((void *)source, traced);
	}
}

void pool_source_keeper_died(struct source *source)
{
	struct pool_source *pool = (void *)source;

	if (source->mode != MODE_SAMPLED)
		return;
	table_for_each(struct traced, traced, &pool->traced)
		stop_epoch(pool, traced);
	source_caveat(source, CAVEAT_KEEPER_DIED);
}

static uint64_t epoch_cost_ns(const struct traced *traced)
{
	return traced->state.cost_ns + traced->forks_cost_ns;
}

static struct process_cost cost_of(const struct traced *traced)
{
	struct process_cost cost = traced->past_cost;

	*(traced->is_for_growth ? &cost.other_ns : &cost.governed_ns) += epoch_cost_ns(traced);
	return cost;
}

static double worth_ns(const struct pool_source *pool, double time_ns)
{
	return time_ns * pool->base.context->config->budget_percent / 100;
}

/*
 * What an epoch for growth may cost now, or 0. A pool's first need not wait for savings, unless it
 * is the heap of a Python that was attached to: that has had an epoch at work, and has a census.
 */
static double growth_allowance_ns(const struct pool_source *pool, const struct process *process)
{
	bool must_wait = pool->has_probed_growth || (pool->kind == POOL_HEAP && process->is_older &&
						     space_has_interpreter(&process->space));
	double least_ns = worth_ns(pool, MIN_EPOCH_WORTH_NS),
	       left_ns = pool->base.context->savings_ns;

	table_for_each(const struct traced, other, &pool->traced) {
		if (other->is_for_growth && other->epoch == EPOCH_OPEN)
			left_ns -= other->allowance_ns - (double)epoch_cost_ns(other);
	}
	if (left_ns < least_ns)
		return must_wait ? 0 : least_ns;
	return MIN(left_ns, worth_ns(pool, MAX_EPOCH_WORTH_NS));
}

static void open_epoch_for_growth(struct pool_source *pool, struct traced *traced)
{
	bool is_attached;

	traced->allowance_ns = growth_allowance_ns(pool, traced->place.process);
	if (!traced->allowance_ns)
		return;
	is_attached = links_resume(&pool->base, traced->place.process, LINKS_STEADY);
	traced->rest_ns = traced->rest_ns * 2 ?: FIRST_REST_NS;
	traced->stopped_ns = now_ns();
	if (!is_attached) {
		links_pause(&pool->base, traced->links);
		return;
	}
	source_write(&pool->base, RECORD_EPOCH_START, traced->stopped_ns, traced->place.process->id,
		     .epoch.pool = pool->kind);
	traced->past_cost = cost_of(traced);
	traced->is_for_growth = pool->has_probed_growth = true;
	open_epoch(pool, traced);
	source_caveat(&pool->base, CAVEAT_PROBED_FOR_GROWTH);
}

static void investigate_growth(struct pool_source *pool, struct traced *traced, uint64_t time_ns)
{
	struct process_memory *memory = &traced->place.process->memory;
	bool has_turn = pool->kind == POOL_TENSOR || time_ns > memory->tensors_watched_until_ns;

	if (traced->epoch == EPOCH_CLOSED && has_turn && traced->links->count &&
	    !traced->has_lost_probes && time_ns >= traced->stopped_ns + traced->rest_ns)
		open_epoch_for_growth(pool, traced);
	if (pool->kind != POOL_TENSOR || traced->epoch != EPOCH_OPEN)
		return;
	if (traced->seen_growth_ns != memory->growing_since_ns + traced->stopped_ns)
		memory->tensors_watched_until_ns =
			MAX(memory->tensors_watched_until_ns, time_ns + TENSOR_PATIENCE_NS);
	traced->seen_growth_ns = memory->growing_since_ns + traced->stopped_ns;
	if (trend_recent_growth(&blocks_of(traced)->trend,
				(struct growth_rule){ 200 * NS_PER_MS, 1 })
		    .bytes_per_s > memory->growth.bytes_per_s * EXPLAINED_SHARE) {
		/* This is the leak, and naming its lines is worth a whole epoch. */
		memory->tensors_watched_until_ns = UINT64_MAX;
		traced->allowance_ns = worth_ns(pool, MAX_EPOCH_WORTH_NS);
	}
}

/*
 * The budget's allowance is there to keep small programs exact. A large one that starts by
 * allocating too quickly would spend it all on loading, and still lose its probes.
 */
static bool wastes_allowance(const struct pool_source *pool, const struct traced *traced,
			     uint64_t time_ns)
{
	const struct process *process = traced->place.process;
	double earned_ns =
		worth_ns(pool, (double)(time_ns - MIN(process->space_began_ns, time_ns)));

	return pool->kind == POOL_HEAP && traced->epoch == EPOCH_OPEN && !traced->is_for_growth &&
	       process->has_fresh_memory &&
	       (double)epoch_cost_ns(traced) > earned_ns + LARGE_ALLOWANCE_NS &&
	       space_code_bytes(&process->space) > MAX_SMALL_CODE_BYTES;
}

void pool_source_tick(struct source *source, uint64_t time_ns)
{
	struct pool_source *pool = (void *)source;

	if (pool->base.mode != MODE_AUTO && pool->kind != POOL_TENSOR)
		return;
	table_for_each(struct traced, traced, &pool->traced) {
		read_state(pool, traced);
		if (traced->is_for_growth && (double)epoch_cost_ns(traced) > traced->allowance_ns)
			stop_epoch(pool, traced);
		if (wastes_allowance(pool, traced, time_ns))
			pool_source_reduce(source, traced->place.process, 0);
		if (traced->epoch == EPOCH_SETTLING &&
		    source->context->consumed_ns > traced->stopped_ns + SETTLING_NS)
			close_epoch(pool, traced);
		if (traced->place.process->memory.growth.span_ns)
			investigate_growth(pool, traced, time_ns);
	}
}

/* An epoch that growth has opened is not the governor's to end. */
struct process_cost pool_source_cost(struct source *source, const struct process *process)
{
	struct pool_source *pool = (void *)source;
	struct traced *traced = table_find(&pool->traced, &process->id);

	if (!traced)
		return (struct process_cost){};
	read_state(pool, traced);
	return cost_of(traced);
}

void pool_source_end_program(struct source *source, struct process *process, uint64_t time_ns)
{
	struct pool_source *pool = (void *)source;
	struct traced *traced = find_traced(pool, process);

	if (traced->epoch == EPOCH_SETTLING)
		close_epoch(pool, traced);
	flush_traced(pool, traced, time_ns);
	large_blocks_remove_all(&traced->place, time_ns);
}

static uint32_t shown_stack(const struct pool_source *pool, struct process *process,
			    const struct stack_event *event)
{
	struct dictionary *dictionary = source_dictionary(&pool->base);
	uint32_t stack = unwinder_stack(&process->space, event);

	while (pool->hidden && dictionary_caller(dictionary, stack) &&
	       strcmp(dictionary_string(dictionary, dictionary_top(dictionary, stack)->module),
		      pool->hidden->name) == 0)
		stack = dictionary_caller(dictionary, stack);
	if (pool->kind == POOL_CUSTOM) {
		struct frame name = { dictionary_add_bytes(dictionary, event->alloc.name,
							   strnlen(event->alloc.name,
								   sizeof(event->alloc.name))),
				      dictionary_add_string(dictionary, CUSTOM_BLOCK_MODULE) };

		stack = dictionary_add_stack(dictionary, stack,
					     dictionary_add_frame(dictionary, &name));
	}
	return stack;
}

/* Only samples show what a fork's traps cost until it is armed, and many forks end before that. */
static void charge_inherited_trap(struct pool_source *pool, const struct process *process,
				  const struct stack_event *sample)
{
	const struct mapping *mapping = space_mapping_at(&process->space, sample->resume.pc);
	struct traced *ancestor =
		mapping ? find_ancestor_with_probes(pool, process, mapping->image) : NULL;

	if (!ancestor)
		return;
	ancestor->forks_cost_ns += sample->sample.weight_ns;
	pool->past_cost_ns += sample->sample.weight_ns;
}

void pool_source_consume(struct source *source, struct process *process, const struct event *event)
{
	const struct stack_event *stacked = (const void *)event;
	const struct free_event *release = (const void *)event;
	struct pool_source *pool = (void *)source;
	struct traced *traced;

	if (event->type == EVENT_ALLOC && stacked->alloc.pool == pool->kind) {
		traced = find_traced(pool, process);
		if (traced->epoch != EPOCH_CLOSED &&
		    stacked->alloc.epoch == traced->state.generation.epoch)
			live_blocks_allocate(&traced->place, stacked,
					     shown_stack(pool, process, stacked));
	} else if (event->type == EVENT_FREE && release->pool == pool->kind) {
		live_blocks_free(&find_traced(pool, process)->place, release);
	} else if (event->type == EVENT_SAMPLE && stacked->after_trap && !process->is_armed) {
		charge_inherited_trap(pool, process, stacked);
	} else if (event->type == EVENT_EXEC_BEGINS || event->type == EVENT_EXIT) {
		traced = find_traced(pool, process);
		if (traced->epoch == EPOCH_OPEN) {
			source_write(source, RECORD_POOL_END, event->time_ns, process->id,
				     .epoch = { .pool = pool->kind,
						.by_exec = event->type != EVENT_EXIT });
			retire_blocks(pool, traced);
		}
		if (event->type == EVENT_EXIT) {
			remove_state(pool, traced);
			table_remove(&pool->traced, traced);
		}
	}
}

void pool_source_flush(struct source *source, uint64_t time_ns)
{
	struct pool_source *pool = (void *)source;
	uint64_t cost_ns = pool->past_cost_ns, uncounted_calls = pool->bpf->bss->uncounted_calls;

	table_for_each(struct traced, traced, &pool->traced) {
		flush_traced(pool, traced, time_ns);
		if (traced->epoch == EPOCH_OPEN)
			cost_ns += traced->state.cost_ns;
	}
	source_write_cost(source, time_ns, cost_ns,
			  pool->lost_stacks + (pool->owner == pool ? uncounted_calls : 0));
	if (uncounted_calls)
		source_caveat(source, CAVEAT_UNFOLLOWED_CALLS);
	if (pool->dead_blocks >= SWEEP_AFTER_BLOCKS && source->is_active) {
		live_blocks_sweep(bpf_map__fd(pool->bpf->maps.blocks), &pool->dead_generations);
		table_clear(&pool->dead_generations);
		pool->dead_blocks = 0;
	}
}

void pool_source_destroy(struct source *source)
{
	struct pool_source *pool = (void *)source;

	table_clear(&pool->traced);
	table_clear(&pool->costly_programs);
	table_clear(&pool->dead_generations);
}
