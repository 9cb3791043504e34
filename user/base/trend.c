#include "base/trend.h"

#define MAX_FLOORS 128
#define FIRST_WIDTH_LOG2 22
#define QUARTERS 4
/* Of the mean rise, what the flattest quarter must have. A cache that has filled falls short. */
#define MIN_RISE_SHARE 0.35

static void lower(struct level *floor, const struct level *level)
{
	if (level->bytes < floor->bytes) {
		floor->time_ns = level->time_ns;
		floor->work = level->work;
	}
	floor->bytes = MIN(floor->bytes, level->bytes);
	floor->blocks = MIN(floor->blocks, level->blocks);
}

static void add_floor(struct trend *trend, struct level level)
{
	unsigned int shift = FIRST_WIDTH_LOG2 + trend->width_log2;

	if (trend->floors.count && (vec_last(&trend->floors)->time_ns - trend->first_ns) >> shift ==
					   (level.time_ns - trend->first_ns) >> shift)
		lower(vec_last(&trend->floors), &level);
	else
		vec_push(&trend->floors, level);
}

void trend_add(struct trend *trend, struct level level)
{
	if (!trend->floors.count)
		trend->first_ns = level.time_ns;
	level.time_ns = MAX(level.time_ns, trend->last.time_ns);
	trend->last = level;
	add_floor(trend, level);
	while (trend->floors.count > MAX_FLOORS) {
		size_t count = trend->floors.count;

		trend->width_log2++;
		trend->floors.count = 0;
		for (size_t i = 0; i < count; i++)
			add_floor(trend, trend->floors.items[i]);
	}
}

void trend_cleanup(struct trend *trend)
{
	vec_free(&trend->floors);
	*trend = (struct trend){};
}

/* values[] are the floors of the last three quarters, and the last level. */
static bool rises_steadily(uint64_t *values, const uint64_t *works, uint64_t least)
{
	uint64_t rise;

	/* The last level is no floor, so it can only show that the rise went on. */
	values[3] = MIN(values[3], values[2] + (values[2] - MIN(values[0], values[2])));
	rise = values[3] - MIN(values[0], values[3]);

	for (int i = 0; i < 3; i++) {
		double share = works[3] > works[0] ? (double)(works[i + 1] - works[i]) /
							     (double)(works[3] - works[0])
						   : 1;

		if (values[i + 1] <= values[i] ||
		    (double)(values[i + 1] - values[i]) <
			    MIN_RISE_SHARE * (double)rise * MIN(share, 1.0 / 3))
			return false;
	}
	return least && rise >= least;
}

static struct growth growth_within(const struct trend *trend, uint64_t span_ns,
				   struct growth_rule rule)
{
	uint64_t start_ns = trend->last.time_ns - span_ns, bytes[QUARTERS], blocks[QUARTERS],
		 works[QUARTERS];
	struct level lows[QUARTERS] = {};
	bool is_seen[QUARTERS] = {};
	struct growth growth = {};

	if (span_ns < rule.span_ns)
		return growth;
	vec_for_each(floor, &trend->floors) {
		uint64_t quarter = (floor->time_ns - start_ns) / (span_ns / QUARTERS + 1);

		if (floor->time_ns < start_ns)
			continue;
		if (!is_seen[quarter])
			lows[quarter] = *floor;
		is_seen[quarter] = true;
		lower(&lows[quarter], floor);
	}
	if (!is_seen[1] || !is_seen[2] || !is_seen[3])
		return growth;
	for (int i = 0; i < QUARTERS; i++) {
		bytes[i] = (i < 3 ? lows[i + 1] : trend->last).bytes;
		works[i] = (i < 3 ? lows[i + 1] : trend->last).work;
		blocks[i] = (i < 3 ? lows[i + 1] : trend->last).blocks;
	}
	growth.has_more_blocks = rises_steadily(blocks, works, rule.blocks);
	if (bytes[2] < bytes[0] ||
	    (!growth.has_more_blocks && !rises_steadily(bytes, works, rule.bytes)))
		return (struct growth){};
	growth.span_ns = span_ns;
	growth.bytes_per_s = (double)(bytes[2] - bytes[0]) * NS_PER_S /
			     (double)(lows[3].time_ns - lows[1].time_ns);
	return growth;
}

struct growth trend_growth(const struct trend *trend, struct growth_rule rule)
{
	return growth_within(trend, trend->last.time_ns - trend->first_ns, rule);
}

struct growth trend_recent_growth(const struct trend *trend, struct growth_rule rule)
{
	struct growth growth = {};

	for (int halvings = 0; halvings <= 3 && !growth.span_ns; halvings++)
		growth = growth_within(trend, (trend->last.time_ns - trend->first_ns) >> halvings,
				       rule);
	return growth;
}
