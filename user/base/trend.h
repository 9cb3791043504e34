/*
 * Whether a level keeps rising. It goes by the level's floor, so that what comes and goes on top
 * of it does not count, and it keeps a bounded number of points.
 */
#pragma once

#include "base/vec.h"

struct level {
	uint64_t time_ns;
	uint64_t bytes;
	uint64_t blocks;
	uint64_t work; /* any count of progress, so that a stall is not taken for a plateau */
};

/* Zeroed, it is empty. */
struct trend {
	uint64_t first_ns;
	struct level last;
	unsigned int width_log2;
	vec(struct level) floors;
};

/* The least that counts as growth. Either rise will do, and 0 never does. */
struct growth_rule {
	uint64_t span_ns;
	uint64_t bytes;
	uint64_t blocks;
};

struct growth {
	uint64_t span_ns; /* 0 if there is none; it ends at the last level */
	double bytes_per_s;
	bool has_more_blocks;
};

void trend_add(struct trend *trend, struct level level);
void trend_cleanup(struct trend *trend);

/* Over all of its time: each of the last three quarters must rise, at a like rate. */
struct growth trend_growth(const struct trend *trend, struct growth_rule rule);

/* The same over all of its time, or else the last half, quarter or eighth. */
struct growth trend_recent_growth(const struct trend *trend, struct growth_rule rule);

/* For a process's resident memory. */
#define RESIDENT_GROWTH_NS NS_PER_S

static inline struct growth trend_resident_growth(const struct trend *trend)
{
	return trend_recent_growth(
		trend,
		(struct growth_rule){ RESIDENT_GROWTH_NS, MAX(trend->last.bytes / 100, 1 << 20) });
}
