#include "analysis/pool.h"

/* Stands for the blocks whose stacks were dropped, until pool_finish() names it. */
#define UNKNOWN_STACK 0

struct holder {
	struct table held_bytes; /* by site */
	uint64_t peak_bytes;	 /* as the kernel counted it, with every block */
	uint64_t stopped_ns;	 /* when its probes came off, or 0 */
};

struct change {
	uint64_t allocations;
	uint64_t allocated_bytes;
	uint64_t deallocations;
	uint64_t freed_bytes;
};

/* A new peak cannot visit every site, so each notes what it held then just before it next changes.
 */
static void note_peak(const struct pool *pool, struct pool_site *site)
{
	if (site->peak_number != pool->peak_number)
		site->peak_bytes = site->held_bytes;
	site->peak_number = pool->peak_number;
}

static void move_level(struct pool *pool, struct pool_site *site, uint64_t time_ns,
		       uint64_t rise_bytes)
{
	uint64_t level_bytes = pool->level.value + rise_bytes;

	note_peak(pool, site);
	site->held_bytes += rise_bytes;
	pool->peak_number += level_bytes > pool->level.peak;
	series_set(&pool->level, time_ns, level_bytes);
}

static void apply(struct pool *pool, struct holder *holder, uint32_t stack, uint64_t time_ns,
		  struct change change)
{
	struct pool_site *site = table_get(&pool->site_tallies, &stack, struct pool_site);
	uint64_t *held_bytes = table_get(&holder->held_bytes, &site, uint64_t), rise_bytes;

	/* No capture, however damaged, may show negative memory. */
	change.freed_bytes = MIN(change.freed_bytes, *held_bytes + change.allocated_bytes);
	change.deallocations =
		MIN(change.deallocations, site->live_allocations + change.allocations);
	rise_bytes = change.allocated_bytes - change.freed_bytes;

	site->stack = stack;
	site->allocations += change.allocations;
	site->allocated_bytes += change.allocated_bytes;
	site->live_allocations += change.allocations - change.deallocations;
	site->live_bytes += rise_bytes;
	*held_bytes += rise_bytes;
	move_level(pool, site, time_ns, rise_bytes);
	pool->measured_ns = MAX(pool->measured_ns, time_ns);
}

static void add_totals(struct pool *pool, struct holder *holder, const struct record *record)
{
	struct change change = { record->heap_totals.allocations,
				 record->heap_totals.allocated_bytes,
				 record->heap_totals.deallocations,
				 record->heap_totals.freed_bytes };

	pool->unmatched_frees += record->heap_totals.unmatched_frees;
	holder->peak_bytes = MAX(holder->peak_bytes, record->heap_totals.peak_bytes);
	if (change.allocations || change.deallocations)
		apply(pool, holder, UNKNOWN_STACK, holder->stopped_ns ?: record->time_ns, change);
}

static void release_all(struct pool *pool, struct holder *holder, uint64_t time_ns)
{
	table_for_each(uint64_t, held_bytes, &holder->held_bytes)
		move_level(pool, *(struct pool_site *const *)table_key(held_bytes), time_ns,
			   -*held_bytes);
	table_clear(&holder->held_bytes);
}

void pool_add(struct pool *pool, const struct record *record)
{
	struct holder *holder = table_get(&pool->holders, &record->process, struct holder);

	if (record->type == RECORD_ALLOC) {
		apply(pool, holder, record->block.stack, record->time_ns,
		      (struct change){ .allocations = 1,
				       .allocated_bytes = record->block.size_bytes });
	} else if (record->type == RECORD_FREE) {
		apply(pool, holder, record->block.stack, record->time_ns,
		      (struct change){ .deallocations = 1,
				       .freed_bytes = record->block.size_bytes });
	} else if (record->type == RECORD_HEAP_TOTALS) {
		add_totals(pool, holder, record);
	} else if (record->type == RECORD_HEAP_STOP) {
		pool->was_stopped = true;
		holder->stopped_ns = record->time_ns;
		pool->measured_ns = MAX(pool->measured_ns, record->time_ns);
	} else if (record->type == RECORD_HEAP_END && !holder->stopped_ns) {
		release_all(pool, holder, record->time_ns);
	}
}

static int compare_sites(const void *left, const void *right)
{
	const struct pool_site *a = left, *b = right;

	return COMPARE(b->peak_bytes, a->peak_bytes) ?: COMPARE(b->allocated_bytes, a->allocated_bytes) ?:
		       COMPARE(a->stack, b->stack);
}

/* The replay sees blocks without stacks only once a second. The kernel's peaks bound its error. */
static uint64_t bounded_peak_bytes(const struct pool *pool)
{
	uint64_t highest_bytes = 0, sum_bytes = 0;

	if (!table_find(&pool->site_tallies, &(uint32_t){ UNKNOWN_STACK }))
		return pool->level.peak;
	table_for_each(const struct holder, holder, &pool->holders) {
		highest_bytes = MAX(highest_bytes, holder->peak_bytes);
		sum_bytes += holder->peak_bytes;
	}
	return MIN(MAX(pool->level.peak, highest_bytes), sum_bytes);
}

void pool_finish(struct pool *pool, struct dictionary *dictionary, uint64_t end_ns)
{
	if (!pool->was_stopped)
		pool->measured_ns = end_ns;
	series_finish(&pool->level, pool->measured_ns);
	pool->peak_bytes = bounded_peak_bytes(pool);
	table_for_each(struct pool_site, site, &pool->site_tallies) {
		note_peak(pool, site);
		if (site->stack == UNKNOWN_STACK)
			site->stack = dictionary_add_gap(dictionary, FRAME_UNKNOWN);
		pool->allocations += site->allocations;
		pool->allocated_bytes += site->allocated_bytes;
		pool->live_allocations += site->live_allocations;
		pool->live_bytes += site->live_bytes;
		vec_push(&pool->sites, *site);
	}
	pool->deallocations = pool->allocations - pool->live_allocations;
	pool->freed_bytes = pool->allocated_bytes - pool->live_bytes;
	vec_sort(&pool->sites, compare_sites);
}

void pool_cleanup(struct pool *pool)
{
	table_for_each(struct holder, holder, &pool->holders)
		table_clear(&holder->held_bytes);
	table_clear(&pool->holders);
	table_clear(&pool->site_tallies);
	vec_free(&pool->sites);
	series_cleanup(&pool->level);
}
