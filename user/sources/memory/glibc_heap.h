/* Walks glibc's heap by its own records, with no probes, while the process runs on. */
#pragma once

#include <stdatomic.h>

#include "base/residency.h"

/* Both count resident bytes alone. */
struct heap_bytes {
	uint64_t live_bytes;
	uint64_t free_bytes;
};

struct walk_limit {
	uint64_t deadline_ns;
	const atomic_bool *must_stop; /* or NULL */
};

/* Returns false if the heap changed meanwhile, has an unknown layout, or the limit was reached. */
bool glibc_heap_walk(struct residency *residency, pid_t pid, struct walk_limit limit,
		     struct heap_bytes *bytes);
