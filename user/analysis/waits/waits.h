/* Blocked time, by reason, by stack and by lock, and who ended it. */
#pragma once

#include "analysis/tasks.h"
#include "analysis/waits/wait_kind.h"
#include "wait_reason.h"

struct wait_sum {
	uint32_t stack; /* 0 in a reason's totals */
	enum wait_reason reason;
	uint64_t total_ns;
	uint64_t count;
	enum wait_kind kind;
};

typedef vec(struct wait_sum) wait_sum_vec;

struct contended_lock {
	struct wait_sum sum;
	uint64_t process;
	uint64_t threads;
	wait_sum_vec sites; /* by time */
};

struct waker {
	struct wait_sum sum;
	const struct thread_summary *from;
	const struct thread_summary *to;
};

struct waits {
	wait_sum_vec reasons; /* those that occurred, by time */
	wait_sum_vec sites;   /* by time; what has no stack is under [unknown] */
	vec(const struct contended_lock *) locks; /* by time, like wakers */
	vec(const struct waker *) wakers;
	struct wait_sum kinds[WAIT_KINDS]; /* of the waits for locks that have stacks */
	bool is_sampled;

	struct wait_sum totals[WAIT_REASONS];
	struct wait_sum placed[WAIT_REASONS];
	struct table thread_sites;
	struct table locks_by_number;
	struct table wakers_by_threads;
	struct marker marker;
};

/* whole_stack is the record's, before the interpreter's frames were folded away. */
void waits_add(struct waits *waits, struct tasks *tasks, const struct record *record,
	       uint32_t whole_stack);
void waits_finish(struct waits *waits, struct dictionary *dictionary);
void waits_cleanup(struct waits *waits);

const char *wait_reason_name(enum wait_reason reason);
