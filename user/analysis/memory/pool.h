/* A pool of memory, such as the heap: its allocations and frees, replayed by allocating stack. */
#pragma once

#include "analysis/memory/holding.h"
#include "analysis/memory/series.h"
#include "capture/dictionary.h"
#include "capture/records.h"

/* By tens: up to 1 KiB, 10 KiB, 100 KiB, 1 MiB and 10 MiB, and above. */
#define SIZE_BUCKETS 6
/* By tens: under 1 us, 10 us and so on to 10 s, and above. */
#define LIFETIME_BUCKETS 9

extern const uint64_t size_bucket_limits[SIZE_BUCKETS - 1];

/* What a site's memory is for. */
enum memory_type {
	TYPE_WEIGHTS,
	TYPE_GRADIENTS,
	TYPE_OPTIMIZER_STATE,
	TYPE_ACTIVATIONS,
	TYPE_CACHE,
	TYPE_BUFFER,
	TYPE_TEMPORARY,
	TYPE_OTHER_TENSOR,
	TYPE_OTHER,
	MEMORY_TYPES,
};

struct pool_figures {
	uint64_t allocations;
	uint64_t allocated_bytes;
	uint64_t live_allocations; /* at the end of their epoch, or of their process */
	uint64_t live_bytes;
	uint64_t peak_bytes; /* held at the pool's peak */
	uint64_t deallocations;
	uint64_t freed_bytes;
};

/* A part of the pool: a site, or the blocks of one size. */
struct pool_part {
	struct pool_figures figures;
	uint64_t held_bytes;  /* by processes that are still there, in epochs that are open */
	uint64_t peak_number; /* which of the pool's peaks peak_bytes is up to date for */
};

struct pool_site {
	struct pool_part part;
	uint32_t stack;
	enum memory_type type;
	double variance; /* of allocated_bytes, at most, if it is sampled */
	uint64_t largest_bytes;
	uint64_t large_allocations;
	uint64_t first_ns;
	uint64_t allocated_ns; /* the last time */
	uint64_t changed_ns;
	double lifetimes_ns; /* summed over the blocks that were freed, like the buckets */
	uint64_t lifetimes[LIFETIME_BUCKETS];
	vec(struct series_point) history; /* enough to say what it held at each line of the grid */
};

struct pool_epoch {
	uint64_t process;
	uint64_t start_ns;
	uint64_t end_ns;
};

struct pool {
	enum pool_kind kind;
	uint64_t large_bytes;
	struct pool_figures totals;
	double variance;
	uint64_t unmatched_frees; /* of blocks from before the recording, or the epoch */
	uint64_t peak_ns;
	uint64_t last_event_ns;
	struct series level;
	struct pool_part by_size[SIZE_BUCKETS];
	vec(struct pool_site *) sites; /* by bytes at the peak */
	vec(struct pool_epoch) epochs; /* if any was cut short */
	suspect_vec suspects;
	bool was_stopped;
	uint64_t first_stop_ns; /* if was_stopped */

	struct table site_tallies; /* by stack */
	struct table holders;	   /* by process */
	size_t open_holders;
	size_t later_epochs;   /* open holders that are past their first epoch */
	size_t unseen_holders; /* live processes that the governor has stopped tracing */
	bool is_partly_seen;   /* some process is traced, but the level is unknown */
	uint64_t partly_seen_ns;
	uint64_t held_bytes;
	uint64_t peak_number;
	uint64_t kernel_peak_bytes[2]; /* the highest of the processes' own, and their sum */
	unsigned int grid_log2;
};

void pool_add(struct pool *pool, const struct record *record);
void pool_lose_sight(struct pool *pool, uint64_t process, uint64_t time_ns);
void pool_note_exit(struct pool *pool, uint64_t process, uint64_t time_ns);
void pool_finish(struct pool *pool, struct dictionary *dictionary, uint64_t end_ns);
void pool_cleanup(struct pool *pool);

/* For how long any process was traced. The level may be known for less of the time. */
static inline uint64_t pool_measured_ns(const struct pool *pool)
{
	return pool->level.measured_ns + pool->partly_seen_ns;
}

/* The grid is of evenly spaced times, from 0 to the end, at which every site's level is known. */
#define POOL_GRID_LINES 128
uint64_t pool_grid_step_ns(const struct pool *pool);
/* Adds what the site held at each line to levels[POOL_GRID_LINES]. */
void pool_add_history(const struct pool *pool, const struct pool_site *site, uint64_t *levels);

/* Of the blocks that were freed, or NAN. */
static inline double pool_site_mean_lifetime_ns(const struct pool_site *site)
{
	uint64_t freed = 0;

	for (int i = 0; i < LIFETIME_BUCKETS; i++)
		freed += site->lifetimes[i];
	return site->lifetimes_ns / (double)freed;
}

void pool_figures_add(struct pool_figures *sum, const struct pool_figures *added);
/* For qsort: the most at the peak first, for anything that begins with its figures. */
int pool_figures_compare(const void *left, const void *right);
