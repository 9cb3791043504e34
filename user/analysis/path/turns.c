#include "analysis/path/turns.h"

#include <math.h>

/* Only this much of a longer time with the hooks on is taken to be like the rest next to it. */
#define MAX_TURN_NS (50 * NS_PER_MS)
/* Past this much more than the turns predict, the program did something else: it stays unknown. */
#define MAX_EXCESS 1.5

uint32_t turns_cause_at(const rest_vec *rests, uint64_t time_ns, uint64_t *until_ns)
{
	size_t next = vec_count_until(rests, end_ns, time_ns);
	uint64_t after_ns = next ? rests->items[next - 1].end_ns + MAX_TURN_NS : 0;
	uint64_t start_ns = next < rests->count ? rests->items[next].start_ns : UINT64_MAX;
	uint64_t before_ns = start_ns - MIN(MAX_TURN_NS, start_ns);

	if (time_ns >= start_ns) {
		*until_ns = MIN(*until_ns, rests->items[next].end_ns);
		return FOR_REST;
	}
	if (time_ns < after_ns || time_ns >= before_ns) {
		*until_ns =
			MIN(*until_ns, time_ns >= before_ns ? start_ns : MIN(after_ns, start_ns));
		return FOR_TURN;
	}
	*until_ns = MIN(*until_ns, before_ns);
	return 0;
}

/* One thread's time of one kind. */
struct sums {
	double turns_ns;
	double rests_ns;
	double sampled_holes_ns; /* for its time on a CPU: the unknown that its samples rule out */
};

struct estimate {
	struct table sums; /* by history and kind */
	double turns_ns;
	double rests_ns;
	double unknown_ns; /* of the rests' */
};

static struct sums *sums_of(struct estimate *estimate, const struct piece_key *key)
{
	return table_get(&estimate->sums, (&(uintptr_t[]){ (uintptr_t)key->history, key->kind }),
			 struct sums);
}

static bool is_hole(const struct piece_key *key)
{
	return key->causes & FOR_REST && key->kind == PATH_UNKNOWN;
}

/* Our own work in a turn is no guide to a rest. */
static bool is_guide(const struct piece_key *key)
{
	return key->causes & FOR_TURN && key->kind != PATH_UNKNOWN && key->kind != PATH_PROFILER;
}

static void add_piece(struct estimate *estimate, const struct piece_key *key, double total_ns)
{
	if (is_guide(key)) {
		sums_of(estimate, key)->turns_ns += total_ns;
		estimate->turns_ns += total_ns;
	} else if (key->causes & FOR_REST) {
		sums_of(estimate, key)->rests_ns += total_ns;
		estimate->rests_ns += total_ns;
	}
	if (!is_hole(key))
		return;
	estimate->unknown_ns += total_ns;
	sums_of(estimate, &(struct piece_key){ key->history, .kind = PATH_CPU })
		->sampled_holes_ns += total_ns;
}

/* What the turns predict and the rests lack. A thread's CPU time can only fill others' holes. */
static double lack_of(const struct estimate *estimate, const struct sums *sums)
{
	return fmax(sums->turns_ns * estimate->rests_ns / estimate->turns_ns - sums->rests_ns, 0) *
	       (1 - sums->sampled_holes_ns / fmax(estimate->unknown_ns, 1));
}

/* The piece's part of what its thread lacks of its kind. */
static double part_of_lack(struct estimate *estimate, const uint64_t *total_ns)
{
	const struct piece_key *key = table_key(total_ns);
	const struct sums *sums = is_guide(key) && *total_ns ? sums_of(estimate, key) : NULL;

	return sums ? lack_of(estimate, sums) * (double)*total_ns / sums->turns_ns : 0;
}

void turns_fill_rests(struct table *pieces)
{
	struct estimate estimate = {};
	struct table filled = {};
	double lack_ns = 0, scale;
	uint64_t owed_ns = 0;

	table_for_each(const uint64_t, total_ns, pieces)
		add_piece(&estimate, table_key(total_ns), (double)*total_ns);
	if (!table_count(&estimate.sums))
		return;
	table_for_each(const uint64_t, total_ns, pieces)
		lack_ns += part_of_lack(&estimate, total_ns);
	scale = lack_ns ? fmin(estimate.unknown_ns / lack_ns, MAX_EXCESS) : 0;
	table_for_each(uint64_t, total_ns, pieces) {
		uint64_t added_ns = (uint64_t)(part_of_lack(&estimate, total_ns) * scale);

		*total_ns += added_ns;
		owed_ns += added_ns;
	}
	table_for_each(const uint64_t, total_ns, pieces) {
		struct piece_key key = *(const struct piece_key *)table_key(total_ns);
		uint64_t taken_ns = is_hole(&key) ? MIN(owed_ns, *total_ns) : 0;

		owed_ns -= taken_ns;
		key.causes &= ~(FOR_REST | FOR_TURN);
		*table_get(&filled, &key, uint64_t) += *total_ns - taken_ns;
	}
	table_clear(&estimate.sums);
	table_clear(pieces);
	*pieces = filled;
}
