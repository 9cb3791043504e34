/* What each thread did when, as nested slices. Past a limit, the least are left out. */
#pragma once

#include "analysis/tasks.h"
#include "capture/dictionary.h"

enum lane_kind {
	LANE_OPERATORS,
	LANE_STACKS, /* consecutive samples, merged */
	LANE_STATES,
	LANE_COLLECTIONS,
	LANE_GPU_CALLS,
	LANE_GPU_JOBS, /* these overlap, so each has a row */
	LANE_GPU_WORK, /* a thread's launches, and under the main thread a row for each stream */
	LANE_PATH,     /* all of it is under the leading thread */
	LANE_WAKES,    /* instants, like the next */
	LANE_MEMORY,
	LANE_KINDS,
};

extern const struct lane_style {
	const char *track;
	const char *category;
	const char *contents;
	size_t max_slices;
} lane_styles[LANE_KINDS];

struct slice {
	const struct thread_summary *thread;
	uint64_t start_ns;
	uint64_t end_ns;
	uint32_t name;
	uint32_t depth;
	uint64_t weight; /* its duration; or the wait that it ends, or a block's bytes */
	uint32_t flow;	 /* odd where it begins, and the next number where it ends; or 0 */
	uint32_t row;
	uint32_t track; /* the name of its row, or 0 for its lane's */
};

struct lane {
	vec(struct slice) slices; /* by thread, row and start, with a parent before its children */
	uint64_t min_weight;
	uint64_t omitted;
};

struct timeline {
	struct lane lanes[LANE_KINDS];
	struct table open_stacks; /* by thread */
	id_vec frames;
	uint32_t last_flow;
	struct table names;
};

void timeline_add(struct timeline *timeline, struct tasks *tasks, struct dictionary *dictionary,
		  const struct record *record);
void timeline_add_path(struct timeline *timeline, struct slice slice);
/* `launch` may be NULL. */
void timeline_add_gpu_work(struct timeline *timeline, struct slice work, struct slice *launch);
void timeline_finish(struct timeline *timeline);
void timeline_cleanup(struct timeline *timeline);
