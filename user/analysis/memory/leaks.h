/* Which of a pool's suspects are leaks, and the lines to blame. docs/memory.md has the rules. */
#pragma once

#include "analysis/memory/holders.h"
#include "analysis/memory/pool.h"
#include "analysis/memory/suppressions.h"

enum leak_kind {
	LEAK_GROWING,
	LEAK_UNFREED,
};

/* One site's, or a sum of them. */
struct leak {
	enum leak_kind kind;
	uint32_t stack;
	enum memory_type type;
	uint64_t sites;
	uint64_t allocations;
	uint64_t bytes;
	uint64_t age_ns; /* the mean */
	double bytes_per_s;
};

typedef vec(struct leak) leak_vec;

/* In each list the growing come first, and then the largest. */
struct leaks {
	leak_vec rows;
	leak_vec by_type;
	leak_vec by_line; /* each stack ends at the line to blame */
	uint64_t suppressed_bytes;
	uint64_t suppressed_allocations;
	double suppressed_bytes_per_s;
};

struct leak_search {
	const struct dictionary *dictionary;
	struct footprints *footprints;
	const struct suppressions *suppressions; /* or NULL */
	bool has_tensors; /* they were traced, and say best whether their library leaks */
	struct table
		explained; /* by process and traced pool, the bytes a second that are growing */
	const struct holders *holders;
};

/* Search the traced pools before the resident one. */
void leaks_find(struct leaks *leaks, const struct pool *pool, struct leak_search *search);
void leaks_cleanup(struct leaks *leaks);

const char *leak_kind_name(enum leak_kind kind);
