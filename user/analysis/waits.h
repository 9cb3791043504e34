/* Blocked time, by reason and by stack. */
#pragma once

#include "analysis/tasks.h"
#include "capture/dictionary.h"
#include "wait_reason.h"

struct wait_sum {
	uint32_t stack; /* 0 in a reason's totals */
	enum wait_reason reason;
	uint64_t total_ns;
	uint64_t count;
};

struct waits {
	vec(struct wait_sum) reasons;	    /* those that occurred, by time */
	vec(struct wait_sum) sites;	    /* by time; what has no stack is under [unknown] */
	vec(struct wait_sum) busiest_sites; /* those with stacks, of the thread that ran most */
	bool is_sampled;

	struct wait_sum totals[WAIT_REASONS];
	struct wait_sum placed[WAIT_REASONS];
	struct table thread_sites;
};

void waits_add(struct waits *waits, const struct record *record);
void waits_finish(struct waits *waits, const struct tasks *tasks, struct dictionary *dictionary);
void waits_cleanup(struct waits *waits);

const char *wait_reason_name(enum wait_reason reason);
