/* Surveys glibc's heap from its own records, with no probes, while the process runs on. */
#pragma once

#include "base/residency.h"

/* Both count resident bytes alone. */
struct heap_bytes {
	uint64_t live_bytes;
	uint64_t free_bytes;
};

/* Fails if the heap changed under it, is laid out in a way that we do not know, or takes too long.
 */
bool glibc_heap_survey(struct residency *residency, pid_t pid, uint64_t deadline_ns,
		       struct heap_bytes *bytes);
