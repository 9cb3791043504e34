/* What each thread did when, as nested slices. Past a limit, the shortest are left out. */
#pragma once

#include "analysis/tasks.h"
#include "capture/dictionary.h"

#define LANE_MAX_SLICES 400000

enum lane_kind {
	LANE_OPERATORS,
	LANE_STACKS, /* consecutive samples, merged */
	LANE_STATES,
	LANE_COLLECTIONS,
	LANE_KINDS,
};

struct slice {
	const struct thread_summary *thread;
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t name;
	uint32_t depth;
};

struct lane {
	vec(struct slice) slices; /* by thread and start, with a parent before its children */
	uint64_t min_ns;
	uint64_t omitted;
};

struct timeline {
	struct lane lanes[LANE_KINDS];
	struct table open_stacks; /* by thread */
	id_vec frames;
};

void timeline_add(struct timeline *timeline, struct tasks *tasks, struct dictionary *dictionary,
		  const struct record *record);
void timeline_finish(struct timeline *timeline);
void timeline_cleanup(struct timeline *timeline);
