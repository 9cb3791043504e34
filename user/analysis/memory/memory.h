/* Everything about memory: the pools, and what is worked out across them. */
#pragma once

#include "analysis/memory/copy_on_write.h"
#include "analysis/memory/holders.h"
#include "analysis/memory/leaks.h"
#include "analysis/memory/memory_type.h"
#include "analysis/memory/patterns.h"
#include "analysis/operators/operators.h"
#include "capture/source_id.h"

#define MAX_USAGE_ROWS 1000
#define GC_GENERATIONS 3
/* A briefer block may have been looked at only once, while it was being filled. */
#define MIN_UNTOUCHED_AGE_NS (500 * NS_PER_MS)

/* The sites of one type, Python line or operator. */
struct pool_group {
	struct pool_figures figures;
	uint32_t key; /* a type, a frame or a name; 0 is none of the last two */
};

typedef vec(struct pool_group) pool_group_vec;

struct pool_summary {
	pool_group_vec by_type;
	pool_group_vec by_line;
	pool_group_vec by_operator;
	pool_group_vec by_name; /* in the custom pool, where it is a stack's innermost frame */
	uint64_t type_levels[MEMORY_TYPES][POOL_GRID_LINES];
	uint64_t type_most_bytes[MEMORY_TYPES]; /* at any of those times, or at the peak */
	struct leaks leaks;
	vec(struct record) usage; /* each a RECORD_USAGE, by size and lifetime */
	uint64_t large_blocks;	  /* of which those are the greatest */
};

struct collections {
	uint64_t count;
	uint64_t pause_ns;
	uint64_t max_pause_ns;
};

struct memory {
	struct pool pools[POOL_KINDS];
	struct pool_summary summaries[POOL_KINDS];
	struct footprints footprints;
	struct holders holders;
	struct copy_on_write copies;
	pattern_vec patterns;
	struct collections collections;
	struct collections generations[GC_GENERATIONS];
	struct table collecting; /* its keys are the processes that did */
};

void memory_init(struct memory *memory, const struct dictionary *dictionary);
void memory_set_large_bytes(struct memory *memory, uint64_t bytes);
void memory_add(struct memory *memory, const struct record *record);

struct memory_inputs {
	struct dictionary *dictionary;
	const struct operators *operators;
	const struct series *resident;
	const struct suppressions *suppressions;
	uint64_t end_ns;
};

void memory_finish(struct memory *memory, const struct memory_inputs *inputs);
void memory_release(struct memory *memory);

/* Of a RECORD_USAGE: what was never touched, if that is known and is most of the block. Else 0. */
static inline uint64_t usage_untouched_bytes(const struct record *record)
{
	const typeof(record->usage) *usage = &record->usage;

	if (!(usage->evidence & EVIDENCE_RESIDENCY) || usage->age_ns < MIN_UNTOUCHED_AGE_NS ||
	    usage->touched_bytes >= usage->size_bytes / 2)
		return 0;
	return usage->size_bytes - usage->touched_bytes;
}

const char *pool_name(enum pool_kind kind);
enum source_id pool_source(enum pool_kind kind);
