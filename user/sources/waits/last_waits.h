/*
 * The stacks of the waits that a recording ends in, which no system call returns from. They are
 * copied just before the end, which is quick, and unwound after it.
 */
#pragma once

#include "sched_maps.h"
#include "sources/source.h"
#include "sources/waits/snapshots.h"

struct last_waits {
	struct snapshots snapshots;
	struct error failure; /* why the snapshots could not be opened */
	thread_copy_vec copies;
	thread_copy_vec later; /* the latest look after the end, without stacks */
	int later_looks;
	struct table pids;     /* by the ids of their processes */
	uint64_t unwinding_ns; /* so far */
};

/* If the kernel refuses, only those stacks are lost. */
void last_waits_load(struct last_waits *waits, struct source *source);
void last_waits_copy(struct last_waits *waits, struct source *source);
void last_waits_cleanup(struct last_waits *waits);

struct last_wait {
	uint32_t stack; /* 0 if it has none, and the rest is then not set */
	uint64_t futex; /* its address, or 0 */
	uint32_t space;
	bool has_timeout;
	enum wait_party party;
};

/* For a thread whose clock has ended as blocked. */
struct last_wait last_waits_find(struct last_waits *waits, struct source *source,
				 const struct thread_key *key, const struct thread_clock *clock);

/* For a thread that has no last wait, as it was awake: whether it now waits for a client. */
bool last_waits_serves_now(struct last_waits *waits, struct source *source,
			   const struct thread_key *key);
