/* Surveys glibc's heap from its own records, with no probes, while the process runs on. */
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

/* Fails if the heap changed under it, is laid out in a way that we do not know, or at its limit. */
bool glibc_heap_walk(struct residency *residency, pid_t pid, struct walk_limit limit,
		     struct heap_bytes *bytes);
