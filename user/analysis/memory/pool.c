#include "analysis/memory/pool.h"

/* Stands for the blocks whose stacks were dropped, until pool_finish() names it. */
#define UNKNOWN_STACK 0
#define FIRST_GRID_LOG2 18

const uint64_t size_bucket_limits[] = { 1 << 10, 10 << 10, 100 << 10, 1 << 20, 10 << 20 };

/* One process, in one epoch. */
struct holder {
	struct table holdings; /* by stack */
	struct stretch stretch;
	uint64_t held_by_size[SIZE_BUCKETS];
	uint64_t kernel_peak_bytes; /* as the kernel counted it, with every block */
	bool is_open;
	bool has_stopped;
	bool is_unseen; /* counted in the pool's unseen_holders */
	bool has_exited;
};

/* So that a new peak need not visit every part, each notes its share before it next changes. */
static void move_part(const struct pool *pool, struct pool_part *part, uint64_t rise_bytes)
{
	if (part->peak_number != pool->peak_number)
		part->figures.peak_bytes = part->held_bytes;
	part->peak_number = pool->peak_number;
	part->held_bytes += rise_bytes;
}

uint64_t pool_grid_step_ns(const struct pool *pool)
{
	return 1ULL << (FIRST_GRID_LOG2 + pool->grid_log2);
}

static bool spans_line(const struct pool *pool, uint64_t from_ns, uint64_t to_ns)
{
	return howmany(from_ns, pool_grid_step_ns(pool)) < howmany(to_ns, pool_grid_step_ns(pool));
}

/* The grid only ever drops every other line, so a level that spans none now never will. */
static void note_history(const struct pool *pool, struct pool_site *site, uint64_t time_ns)
{
	size_t kept = 0;

	if (spans_line(pool, site->changed_ns, time_ns))
		vec_push(&site->history, { site->changed_ns, site->part.held_bytes });
	site->changed_ns = time_ns;
	if (site->history.count <= 2 * POOL_GRID_LINES)
		return;
	vec_for_each(point, &site->history) {
		if (point == vec_last(&site->history) ||
		    spans_line(pool, point->time_ns, point[1].time_ns))
			site->history.items[kept++] = *point;
	}
	site->history.count = kept;
}

void pool_add_history(const struct pool *pool, const struct pool_site *site, uint64_t *levels)
{
	uint64_t step_ns = pool_grid_step_ns(pool);

	/* A point holds from the first line at or after it, until the next point does. */
	vec_for_each(point, &site->history) {
		uint64_t end = point == vec_last(&site->history)
				       ? POOL_GRID_LINES
				       : howmany(point[1].time_ns, step_ns);

		for (uint64_t line = howmany(point->time_ns, step_ns);
		     point->value && line < MIN(end, POOL_GRID_LINES); line++)
			levels[line] += point->value;
	}
}

/* Records can be a little out of order, and the pool's own time never goes back. */
static uint64_t advance(struct pool *pool, uint64_t time_ns)
{
	time_ns = MIN(MAX(time_ns, pool->level.time_ns), (uint64_t)INT64_MAX);
	while (time_ns / POOL_GRID_LINES >= pool_grid_step_ns(pool))
		pool->grid_log2++;
	return time_ns;
}

static void move_site(struct pool *pool, struct pool_site *site, uint64_t time_ns,
		      uint64_t rise_bytes)
{
	note_history(pool, site, time_ns);
	move_part(pool, &site->part, rise_bytes);
	pool->held_bytes += rise_bytes;
}

/*
 * What an untraced process holds is unknown, and so is the sum. A later epoch is still shown, as
 * its level never claims more than the blocks allocated within it.
 */
static bool is_level_known(const struct pool *pool)
{
	if (!pool->open_holders)
		return !pool->was_stopped;
	return !pool->unseen_holders || pool->later_epochs;
}

static void count_partly_seen(struct pool *pool, uint64_t time_ns)
{
	if (pool->is_partly_seen)
		pool->partly_seen_ns += time_ns - pool->level.time_ns;
}

static void show_level(struct pool *pool, uint64_t time_ns)
{
	count_partly_seen(pool, time_ns);
	pool->is_partly_seen = pool->open_holders && !is_level_known(pool);
	/* The peak is the most that was seen, even while the whole level is unknown. */
	if (pool->held_bytes > pool->level.peak) {
		pool->peak_number++;
		pool->peak_ns = time_ns;
		pool->level.peak = pool->held_bytes;
	}
	if (is_level_known(pool))
		series_set(&pool->level, time_ns, pool->held_bytes);
	else
		series_pause(&pool->level, time_ns);
}

static struct holding *find_holding(struct pool *pool, struct holder *holder, uint32_t stack,
				    uint64_t time_ns)
{
	struct holding *holding = table_get(&holder->holdings, &stack, struct holding);

	if (!holding->site) {
		holding->site = table_get(&pool->site_tallies, &stack, struct pool_site);
		holding->site->stack = stack;
		if (!holding->site->first_ns)
			holding->site->first_ns = time_ns;
	}
	return holding;
}

static void add_live(struct pool_figures *figures, struct amount amount)
{
	figures->live_allocations += amount.blocks;
	figures->live_bytes += amount.bytes;
}

static void count(struct pool_figures *figures, bool is_free, struct amount amount)
{
	if (is_free) {
		figures->deallocations += amount.blocks;
		figures->freed_bytes += amount.bytes;
		add_live(figures, (struct amount){ -amount.bytes, -amount.blocks });
	} else {
		figures->allocations += amount.blocks;
		figures->allocated_bytes += amount.bytes;
		add_live(figures, amount);
	}
}

/* A free is cut down to what is held, so that no damaged capture can show negative memory. */
static struct amount apply(struct pool *pool, struct holder *holder, struct holding *holding,
			   bool is_free, struct amount amount, uint64_t time_ns, uint64_t age_ns)
{
	if (is_free)
		amount = holding_release(holding, amount, time_ns, age_ns);
	else
		holding_keep(holding, &holder->stretch, amount, time_ns);
	count(&holding->site->part.figures, is_free, amount);
	move_site(pool, holding->site, time_ns, is_free ? -amount.bytes : amount.bytes);
	pool->last_event_ns = time_ns;
	return amount;
}

static size_t size_bucket_of(uint64_t size_bytes)
{
	size_t bucket = 0;

	while (bucket < SIZE_BUCKETS - 1 && size_bytes > size_bucket_limits[bucket])
		bucket++;
	return bucket;
}

static void count_size(struct pool *pool, struct holder *holder, uint64_t size_bytes, bool is_free,
		       struct amount amount)
{
	size_t bucket = size_bucket_of(size_bytes);
	struct pool_part *part = &pool->by_size[bucket];

	if (is_free) {
		amount.bytes = MIN(amount.bytes, holder->held_by_size[bucket]);
		amount.blocks = MIN(amount.blocks, part->figures.live_allocations);
	}
	count(&part->figures, is_free, amount);
	move_part(pool, part, is_free ? -amount.bytes : amount.bytes);
	holder->held_by_size[bucket] += is_free ? -amount.bytes : amount.bytes;
}

static void note_lifetime(struct pool_site *site, uint64_t age_ns, uint64_t blocks)
{
	size_t bucket = 0;

	for (uint64_t limit_ns = NS_PER_US; bucket < LIFETIME_BUCKETS - 1 && age_ns >= limit_ns;
	     limit_ns *= 10)
		bucket++;
	site->lifetimes[bucket] += blocks;
	site->lifetimes_ns += (double)age_ns * (double)blocks;
}

static void add_block(struct pool *pool, struct holder *holder, const struct record *record,
		      uint64_t time_ns)
{
	uint64_t size_bytes = record->block.size_bytes, weight_bytes = record->block.weight_bytes;
	struct holding *holding = find_holding(pool, holder, record->block.stack, time_ns);
	struct amount amount = { weight_bytes ?: size_bytes, weight_bytes ? record->block.count : 1,
				 1 };
	bool is_free = record->type == RECORD_FREE;
	struct pool_site *site = holding->site;

	holding->has_samples |= weight_bytes;
	amount = apply(pool, holder, holding, is_free, amount, time_ns, record->block.age_ns);
	count_size(pool, holder, size_bytes, is_free, amount);
	show_level(pool, time_ns);
	if (is_free && record->block.age_ns) {
		note_lifetime(site, record->block.age_ns, amount.blocks);
	} else if (!is_free) {
		site->allocated_ns = time_ns;
		site->variance += (double)weight_bytes * (double)weight_bytes;
		site->largest_bytes = MAX(site->largest_bytes, size_bytes);
		if (size_bytes >= pool->large_bytes)
			site->large_allocations += amount.blocks;
	}
}

/* Blocks from before a rotation count as live, and not as allocations. */
static void add_held(struct pool *pool, struct holder *holder, const struct record *record,
		     uint64_t time_ns)
{
	struct holding *holding = find_holding(pool, holder, record->block.stack, time_ns);
	struct amount amount = { record->block.weight_bytes, record->block.count,
				 record->block.count };
	size_t bucket = size_bucket_of(record->block.size_bytes);

	holding_inherit(holding, amount);
	add_live(&holding->site->part.figures, amount);
	move_site(pool, holding->site, time_ns, amount.bytes);
	if (record->block.stack) {
		add_live(&pool->by_size[bucket].figures, amount);
		move_part(pool, &pool->by_size[bucket], amount.bytes);
		holder->held_by_size[bucket] += amount.bytes;
	}
	show_level(pool, time_ns);
}

static void add_totals(struct pool *pool, struct holder *holder, const struct record *record,
		       uint64_t time_ns)
{
	const typeof(record->pool_totals) *totals = &record->pool_totals;
	struct holding *holding;

	pool->unmatched_frees += totals->unmatched_frees;
	holder->stretch.unmatched_frees += totals->unmatched_frees;
	pool->kernel_peak_bytes[0] = MAX(pool->kernel_peak_bytes[0], totals->peak_bytes);
	pool->kernel_peak_bytes[1] += take_delta(totals->peak_bytes, &holder->kernel_peak_bytes);
	if (!totals->allocations && !totals->deallocations)
		return;
	holding = find_holding(pool, holder, UNKNOWN_STACK, time_ns);
	apply(pool, holder, holding, false,
	      (struct amount){ totals->allocated_bytes, totals->allocations }, time_ns, 0);
	apply(pool, holder, holding, true,
	      (struct amount){ totals->freed_bytes, totals->deallocations }, time_ns, 0);
	if (holder->is_open)
		show_level(pool, time_ns);
}

static void set_unseen(struct pool *pool, struct holder *holder, bool is_unseen)
{
	pool->unseen_holders -= holder->is_unseen;
	holder->is_unseen = is_unseen;
	pool->unseen_holders += holder->is_unseen;
}

static void open_holder(struct pool *pool, struct holder *holder, uint64_t process,
			uint64_t time_ns)
{
	pool->open_holders++;
	pool->later_epochs += holder->has_stopped;
	set_unseen(pool, holder, false);
	holder->is_open = true;
	holder->stretch = (struct stretch){ process, holder->has_stopped ? time_ns : 0,
					    .is_for_growth = holder->has_stopped };
}

static void judge_holder(struct pool *pool, struct holder *holder, enum ending ending,
			 uint64_t time_ns)
{
	holder->stretch.end_ns = time_ns;
	holder->stretch.ending = ending;
	table_for_each(struct holding, holding, &holder->holdings) {
		if (holding->site->stack != UNKNOWN_STACK || ending == ENDED_BY_EXIT)
			holding_judge(holding, &holder->stretch, pool->kind, &pool->suspects);
	}
	if (ending == ENDED_BY_GOVERNOR || holder->stretch.is_for_growth)
		vec_push(&pool->epochs,
			 { holder->stretch.process, holder->stretch.start_ns, time_ns });
}

static void forget_holdings(struct holder *holder)
{
	table_for_each(struct holding, holding, &holder->holdings)
		holding_cleanup(holding);
	table_clear(&holder->holdings);
}

static void close_holder(struct pool *pool, struct holder *holder, enum ending ending,
			 uint64_t time_ns)
{
	judge_holder(pool, holder, ending, time_ns);
	table_for_each(struct holding, holding, &holder->holdings)
		move_site(pool, holding->site, time_ns, -holding->held.bytes);
	for (int i = 0; i < SIZE_BUCKETS; i++) {
		move_part(pool, &pool->by_size[i], -holder->held_by_size[i]);
		holder->held_by_size[i] = 0;
	}
	forget_holdings(holder);
	holder->is_open = false;
	pool->open_holders--;
	pool->later_epochs -= holder->has_stopped;
	holder->has_stopped |= ending == ENDED_BY_GOVERNOR;
	if (holder->has_stopped && !pool->was_stopped) {
		pool->was_stopped = true;
		pool->first_stop_ns = time_ns;
	}
	set_unseen(pool, holder,
		   holder->has_stopped && !holder->has_exited && ending != ENDED_BY_EXIT);
	show_level(pool, time_ns);
}

void pool_add(struct pool *pool, const struct record *record)
{
	struct holder *holder = table_get(&pool->holders, &record->process, struct holder);
	uint64_t time_ns = advance(pool, record->time_ns);

	if (!holder->is_open && (!holder->has_stopped || record->type == RECORD_EPOCH_START))
		open_holder(pool, holder, record->process, time_ns);
	if (record->type == RECORD_POOL_TOTALS)
		add_totals(pool, holder, record, time_ns);
	else if (!holder->is_open)
		return;
	else if (record->type == RECORD_ALLOC || record->type == RECORD_FREE)
		add_block(pool, holder, record, time_ns);
	else if (record->type == RECORD_HELD)
		add_held(pool, holder, record, time_ns);
	else if (record->type == RECORD_EPOCH_START)
		show_level(pool, time_ns);
	else
		close_holder(pool, holder,
			     record->type == RECORD_EPOCH_STOP ? ENDED_BY_GOVERNOR
			     : record->epoch.by_exec	       ? ENDED_BY_EXEC
							       : ENDED_BY_EXIT,
			     time_ns);
}

void pool_lose_sight(struct pool *pool, uint64_t process, uint64_t time_ns)
{
	struct holder *holder = table_find(&pool->holders, &process);

	if (holder && holder->is_open)
		close_holder(pool, holder, ENDED_WITH_RECORDING, advance(pool, time_ns));
	pool_note_exit(pool, process, time_ns);
}

void pool_note_exit(struct pool *pool, uint64_t process, uint64_t time_ns)
{
	struct holder *holder = table_find(&pool->holders, &process);

	if (!holder)
		return;
	holder->has_exited = true;
	if (holder->is_unseen) {
		set_unseen(pool, holder, false);
		show_level(pool, advance(pool, time_ns));
	}
}

void pool_figures_add(struct pool_figures *sum, const struct pool_figures *added)
{
	sum->allocations += added->allocations;
	sum->allocated_bytes += added->allocated_bytes;
	sum->live_allocations += added->live_allocations;
	sum->live_bytes += added->live_bytes;
	sum->peak_bytes += added->peak_bytes;
	sum->deallocations += added->deallocations;
	sum->freed_bytes += added->freed_bytes;
}

int pool_figures_compare(const void *left, const void *right)
{
	const struct pool_figures *a = left, *b = right;

	return COMPARE(b->peak_bytes, a->peak_bytes)
		       ?: COMPARE(b->allocated_bytes, a->allocated_bytes);
}

static int compare_sites(const void *left, const void *right)
{
	const struct pool_site *a = *(void *const *)left, *b = *(void *const *)right;

	return pool_figures_compare(a, b) ?: COMPARE(a->stack, b->stack);
}

void pool_finish(struct pool *pool, struct dictionary *dictionary, uint64_t end_ns)
{
	bool has_unknown = table_find(&pool->site_tallies, &(uint32_t){ UNKNOWN_STACK });

	end_ns = advance(pool, end_ns);
	table_for_each(struct holder, holder, &pool->holders) {
		if (holder->is_open)
			judge_holder(pool, holder, ENDED_WITH_RECORDING, end_ns);
	}
	count_partly_seen(pool, end_ns);
	series_finish(&pool->level, end_ns);
	table_for_each(struct pool_site, site, &pool->site_tallies) {
		move_site(pool, site, end_ns + 1, 0);
		if (site->stack == UNKNOWN_STACK)
			site->stack = dictionary_add_gap(dictionary, FRAME_UNKNOWN);
		pool_figures_add(&pool->totals, &site->part.figures);
		pool->variance += site->variance;
		vec_push(&pool->sites, site);
	}
	for (int i = 0; i < SIZE_BUCKETS; i++)
		move_part(pool, &pool->by_size[i], 0);
	/* Blocks without stacks are seen only once a second, so the kernel's peaks bound ours. */
	pool->totals.peak_bytes = has_unknown && pool->kernel_peak_bytes[1]
					  ? MIN(MAX(pool->level.peak, pool->kernel_peak_bytes[0]),
						pool->kernel_peak_bytes[1])
					  : pool->level.peak;
	vec_sort(&pool->sites, compare_sites);
}

void pool_cleanup(struct pool *pool)
{
	table_for_each(struct holder, holder, &pool->holders)
		forget_holdings(holder);
	table_for_each(struct pool_site, site, &pool->site_tallies)
		vec_free(&site->history);
	table_clear(&pool->holders);
	table_clear(&pool->site_tallies);
	vec_free(&pool->sites);
	vec_free(&pool->epochs);
	vec_free(&pool->suspects);
	series_cleanup(&pool->level);
}
