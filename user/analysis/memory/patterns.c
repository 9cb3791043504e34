#include "analysis/memory/patterns.h"

#define MAX_OF_A_KIND 10

#define SPIKE_MIN_BYTES (16 << 20)
#define SPIKE_MAX_TIME_SHARE 0.25

#define CHURN_MIN_BLOCKS 1000
#define CHURN_BLOCKS_PER_S 5000
#define CHURN_MIN_BIG_BLOCKS 100
#define CHURN_BYTES_PER_S (256 << 20)
#define CHURN_LIFETIME_BUCKETS 5 /* under 10 ms */
#define CHURN_BRIEF_SHARE 0.9

const char *pattern_name(enum pattern_kind kind)
{
	return (const char *[]){ "steady_growth", "spike", "churn", "large_allocation" }[kind];
}

static int compare_patterns(const void *left, const void *right)
{
	const struct pattern *a = left, *b = right;

	return COMPARE(a->kind, b->kind) ?: COMPARE(b->bytes, a->bytes) ?: COMPARE(a->pool, b->pool)
	       ?: COMPARE(a->site ? a->site->stack : 0, b->site ? b->site->stack : 0);
}

void patterns_sort(pattern_vec *patterns)
{
	vec_sort(patterns, compare_patterns);
}

static void add_largest(pattern_vec *patterns, pattern_vec *found)
{
	patterns_sort(found);
	vec_append(patterns, found->items, MIN(found->count, MAX_OF_A_KIND));
	vec_free(found);
}

/* For how long, up to end_ns, the level was measured and above this. */
static uint64_t time_above(const struct series *level, uint64_t bytes, uint64_t end_ns)
{
	uint64_t time_ns = 0;

	vec_for_each(point, &level->points) {
		uint64_t next_ns =
			MIN(point == vec_last(&level->points) ? level->time_ns : point[1].time_ns,
			    end_ns);

		if (point->value != SERIES_GAP && point->value > bytes && next_ns > point->time_ns)
			time_ns += next_ns - point->time_ns;
	}
	return time_ns;
}

static uint64_t median_bytes(const struct series *level, uint64_t end_ns)
{
	uint64_t low = 0, half_ns = time_above(level, 0, end_ns) / 2;

	for (uint64_t high = level->peak; low < high;) {
		uint64_t middle = low + (high - low) / 2;

		if (time_above(level, middle, end_ns) > half_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The peak is twice the usual level, is brief, and is over well before the program's work is. */
static void find_spike(pattern_vec *patterns, const struct pool *pool, const struct series *level,
		       uint64_t end_ns)
{
	struct pattern spike = { PATTERN_SPIKE, pool->kind,
				 pool->sites.count ? pool->sites.items[0] : NULL };
	uint64_t measured_ns = MIN(level->measured_ns, end_ns), middle_bytes, fell_ns = 0;

	/* A level of 0 can be the usual one too. */
	spike.base_bytes =
		time_above(level, 0, end_ns) > measured_ns / 2 ? median_bytes(level, end_ns) : 0;
	spike.bytes = level->peak - spike.base_bytes;
	middle_bytes = spike.base_bytes + spike.bytes / 2;
	spike.duration_ns = time_above(level, middle_bytes, end_ns);
	vec_for_each(point, &level->points) {
		if (!spike.time_ns && point->value == level->peak)
			spike.time_ns = point->time_ns;
		else if (spike.time_ns && !fell_ns && point->value <= middle_bytes)
			fell_ns = point->time_ns;
	}
	if (spike.bytes >= MAX(SPIKE_MIN_BYTES, spike.base_bytes) && fell_ns &&
	    fell_ns + measured_ns / 20 < end_ns &&
	    (double)spike.duration_ns <= (double)measured_ns * SPIKE_MAX_TIME_SHARE)
		vec_push(patterns, spike);
}

static void try_churn(pattern_vec *found, const struct pool *pool, const struct pool_site *site)
{
	const struct pool_figures *figures = &site->part.figures;
	uint64_t span_ns = MIN(pool_measured_ns(pool), site->allocated_ns - site->first_ns),
		 brief = 0;
	double seconds = (double)MAX(span_ns, NS_PER_MS) / NS_PER_S;
	struct pattern churn = { PATTERN_CHURN,
				 pool->kind,
				 site,
				 .bytes = figures->allocated_bytes,
				 .duration_ns = span_ns,
				 .bytes_per_s = (double)figures->allocated_bytes / seconds,
				 .allocations_per_s = (double)figures->allocations / seconds };

	for (int i = 0; i < CHURN_LIFETIME_BUCKETS; i++)
		brief += site->lifetimes[i];
	if ((double)brief >= (double)figures->allocations * CHURN_BRIEF_SHARE &&
	    ((brief >= CHURN_MIN_BLOCKS && churn.allocations_per_s >= CHURN_BLOCKS_PER_S) ||
	     (brief >= CHURN_MIN_BIG_BLOCKS && churn.bytes_per_s >= CHURN_BYTES_PER_S)))
		vec_push(found, churn);
}

void patterns_find(pattern_vec *patterns, const struct pool *pool, const struct series *level,
		   const struct footprints *footprints)
{
	pattern_vec churning = {}, large = {};
	uint64_t end_ns = 0;

	table_for_each(const struct footprint, footprint, &footprints->by_process)
		end_ns = MAX(end_ns, footprint->work_end_ns);
	/* From the first stop on, the level lacks blocks that may never have been freed. */
	if (pool->was_stopped && pool->kind != POOL_RESIDENT)
		end_ns = MIN(end_ns, pool->first_stop_ns);
	find_spike(patterns, pool, level, end_ns);
	if (pool->kind == POOL_RESIDENT)
		return;
	vec_for_each(site, &pool->sites) {
		try_churn(&churning, pool, *site);
		if ((*site)->large_allocations)
			vec_push(&large, { PATTERN_LARGE_ALLOCATION, pool->kind, *site,
					   .bytes = (*site)->largest_bytes });
	}
	add_largest(patterns, &churning);
	add_largest(patterns, &large);
}

void patterns_find_growth(pattern_vec *patterns, const struct footprints *footprints)
{
	pattern_vec found = {};

	table_for_each(const struct footprint, footprint, &footprints->by_process) {
		struct growth growth = footprint->growth;

		if (growth.span_ns)
			vec_push(&found,
				 { PATTERN_STEADY_GROWTH, POOL_RESIDENT, NULL, footprint->process,
				   (uint64_t)MIN(growth.bytes_per_s * (double)growth.span_ns /
							 NS_PER_S,
						 (double)INT64_MAX),
				   .duration_ns = growth.span_ns,
				   .bytes_per_s = growth.bytes_per_s });
	}
	add_largest(patterns, &found);
}
