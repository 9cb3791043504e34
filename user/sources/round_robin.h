/* Takes processes in turn for a job that is slow, and spaces the turns so that they stay cheap. */
#pragma once

#include "sources/source.h"

struct round_robin {
	uint32_t last_id;
	uint64_t began_ns;
	uint64_t next_ns;
	uint64_t rest_ratio;
	bool was_early;
};

typedef bool round_robin_filter(const struct process *process);

/*
 * The next process that `wants` accepts, or NULL if none is due yet. Between two such turns, one
 * that `is_urgent` accepts may have a turn early, and the rest is longer for it. Either may be
 * NULL.
 */
struct process *round_robin_begin(struct round_robin *turns, const struct source_context *context,
				  round_robin_filter *wants, round_robin_filter *is_urgent);
void round_robin_end(struct round_robin *turns);

/* In place of those two, for a job that is not done by process and that times itself. */
bool round_robin_is_due(struct round_robin *turns, const struct source_context *context);
void round_robin_charge(struct round_robin *turns, uint64_t spent_ns);

/* For a quick job: in how many ticks each process has a turn, at so many a second for each point of
 * budget. */
size_t round_robin_stride(const struct source_context *context, double rate_per_percent);
