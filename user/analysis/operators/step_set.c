#include "analysis/operators/step_set.h"

#include <math.h>

#define SLOW_PERCENT 99
#define MAX_DIFFERENCES 10
/* Of the extra time of the slowest steps, what a cause must explain to be listed. */
#define MIN_DIFFERENCE_SHARE 0.02
#define CLIPPED_PERCENT 5

struct cause_key {
	uint32_t cause, name, bucket;
};

const char *cause_name(enum cause cause)
{
	return (const char *[CAUSES]){ "operator", "sampled_function", "gc",
				       "blocked",  "runqueue",	       "probes" }[cause];
}

/* Other threads of the process can do a step's work, but their waiting is not its own. */
static bool is_of_step(const struct step *step, const struct step_event *event)
{
	if (event->process != step->last->process || (event->node && event->node->scale))
		return false;
	return event->tid == step->last->tid || event->cause == CAUSE_GC ||
	       (event->cause == CAUSE_OPERATOR && step->has_helpers);
}

static uint32_t add_duration(struct step_histogram *histogram, uint64_t duration_ns)
{
	uint32_t bucket = histogram_bucket(duration_ns);

	histogram->counts[bucket]++;
	histogram->total_ns[bucket] += duration_ns;
	return bucket;
}

void step_set_add(struct step_set *set, const struct step *step)
{
	uint64_t duration_ns = step->last->time_ns - step->start_ns;
	uint32_t bucket = add_duration(&set->durations, duration_ns);

	add_duration(&set->own_durations, duration_ns - MIN(step->lost_ns, duration_ns));
	set->min_ns = set->count++ ? MIN(set->min_ns, duration_ns) : duration_ns;
	set->max_ns = MAX(set->max_ns, duration_ns);
	set->total_ns += duration_ns;
	if (!step->wants_causes)
		return;
	set->explained[bucket]++;
	*table_get(&set->causes, (&(struct cause_key){ CAUSE_PROBES, 0, bucket }), uint64_t) +=
		step->delay_ns;
	for (const struct step_event *event = step->first; event <= step->last; event++) {
		if (is_of_step(step, event))
			*table_get(&set->causes,
				   (&(struct cause_key){ event->cause, event->name, bucket }),
				   uint64_t) +=
				MIN(event->spent_ns, event->time_ns - step->start_ns);
	}
}

static int compare_differences(const void *left, const void *right)
{
	const struct step_difference *a = left, *b = right;

	return COMPARE(b->slow_ns - b->median_ns, a->slow_ns - a->median_ns)
		       ?: COMPARE(a->name, b->name);
}

/* The steps in a range of buckets. */
struct band {
	uint32_t first, last;
	double count, total_ns, explained;
};

static struct band band_of(const struct step_set *set, uint32_t first, uint32_t last)
{
	struct band band = { first, last };

	for (uint32_t i = first; i <= last; i++) {
		band.count += (double)set->durations.counts[i];
		band.total_ns += (double)set->durations.total_ns[i];
		band.explained += (double)set->explained[i];
	}
	return band;
}

static void list_differences(struct slowest_steps *slowest, const struct step_set *set,
			     const struct band *slow, const struct band *usual)
{
	scoped(table) struct table by_cause = {};

	table_for_each(const uint64_t, spent_ns, &set->causes) {
		const struct cause_key *key = table_key(spent_ns);
		struct step_difference *sum =
			table_get(&by_cause, (&(struct cause_key){ key->cause, key->name }),
				  struct step_difference);

		sum->cause = key->cause;
		sum->name = key->name;
		if (key->bucket >= slow->first)
			sum->slow_ns += (double)*spent_ns / slow->explained;
		else if (key->bucket >= usual->first && key->bucket <= usual->last)
			sum->median_ns += (double)*spent_ns / usual->explained;
	}
	table_for_each(const struct step_difference, sum, &by_cause) {
		if (sum->slow_ns - sum->median_ns >
		    (slowest->mean_ns - slowest->median_mean_ns) * MIN_DIFFERENCE_SHARE)
			vec_push(&slowest->differences, *sum);
	}
	vec_sort(&slowest->differences, compare_differences);
	slowest->differences.count = MIN(slowest->differences.count, MAX_DIFFERENCES);
}

/* The slowest are the last hundredth, and the usual ones the middle half, each by whole buckets. */
struct slowest_steps step_set_explain(const struct step_set *set)
{
	const uint64_t *counts = set->durations.counts;
	struct band usual =
		band_of(set, percentile_bucket(counts, 25), percentile_bucket(counts, 75));
	/* If that bucket holds ordinary steps, only those past it are slow. */
	struct band slow =
		band_of(set, MAX(percentile_bucket(counts, SLOW_PERCENT), usual.last + 1),
			HISTOGRAM_BUCKETS - 1);
	struct slowest_steps slowest = { (uint64_t)slow.count };

	if (!slowest.count)
		return slowest;
	slowest.mean_ns = slow.total_ns / slow.count;
	slowest.median_mean_ns = usual.total_ns / usual.count;
	if (slow.explained && usual.explained)
		list_differences(&slowest, set, &slow, &usual);
	return slowest;
}

/*
 * A few very slow steps, such as a warm-up or a checkpoint, come in every run and are no noise. So
 * for the spread, though not for the mean, the slowest count as long as the next after them.
 */
struct own_time step_set_own_time(const struct step_set *set)
{
	const struct step_histogram *own = &set->own_durations;
	uint64_t kept = set->count - MAX(set->count * CLIPPED_PERCENT / 100, 1), seen = 0;
	double count = (double)set->count, total_ns = 0, value_ns = 0, sum = 0, squares = 0;

	for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
		if (own->counts[i] && seen < kept)
			value_ns = (double)own->total_ns[i] / (double)own->counts[i];
		seen += own->counts[i];
		total_ns += (double)own->total_ns[i];
		sum += value_ns * (double)own->counts[i];
		squares += value_ns * value_ns * (double)own->counts[i];
	}
	/* Clipping narrows the spread by about as much as it leaves out. */
	return (struct own_time){ total_ns / count,
				  sqrt(fmax(squares - sum * sum / count, 0) / (count - 1) / count) *
					  count / (double)kept };
}
