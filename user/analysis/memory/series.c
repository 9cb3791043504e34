#include "analysis/memory/series.h"

static void add_bucket(struct series *series, struct series_bucket added)
{
	struct series_bucket *last = series->buckets.count ? vec_last(&series->buckets) : NULL;

	if (!last ||
	    last->last.time_ns >> series->width_log2 != added.last.time_ns >> series->width_log2) {
		vec_push(&series->buckets, added);
		return;
	}
	if (added.highest.value > last->highest.value)
		last->highest = added.highest;
	last->last = added.last;
}

static void widen_buckets(struct series *series)
{
	size_t count = series->buckets.count;

	series->width_log2++;
	series->buckets.count = 0;
	for (size_t i = 0; i < count; i++)
		add_bucket(series, series->buckets.items[i]);
}

static void advance(struct series *series, uint64_t time_ns)
{
	uint64_t step_ns = take_delta(time_ns, &series->time_ns);

	if (series->is_paused)
		return;
	series->integral += (double)series->value * (double)step_ns;
	series->measured_ns += step_ns;
}

void series_set(struct series *series, uint64_t time_ns, uint64_t value)
{
	advance(series, time_ns);
	series->is_paused = false;
	series->value = value;
	series->peak = MAX(series->peak, value);
	add_bucket(series, (struct series_bucket){ { series->time_ns, value },
						   { series->time_ns, value } });
	while (series->buckets.count > SERIES_MAX_BUCKETS)
		widen_buckets(series);
}

void series_pause(struct series *series, uint64_t time_ns)
{
	advance(series, time_ns);
	if (series->is_paused)
		return;
	series->is_paused = true;
	add_bucket(series, (struct series_bucket){ { series->time_ns, series->value },
						   { series->time_ns, SERIES_GAP } });
}

void series_finish(struct series *series, uint64_t end_ns)
{
	advance(series, end_ns);
	series->average = series->value;
	if (series->measured_ns)
		series->average = (uint64_t)MIN(series->integral / (double)series->measured_ns,
						(double)INT64_MAX);
	vec_for_each(bucket, &series->buckets) {
		vec_push(&series->points, bucket->highest);
		if (bucket->last.value != bucket->highest.value)
			vec_push(&series->points, bucket->last);
	}
}

bool series_is_gap_at(const struct series *series, uint64_t time_ns)
{
	size_t count = vec_count_until(&series->points, time_ns, time_ns);

	return count && series->points.items[count - 1].value == SERIES_GAP;
}

void series_cleanup(struct series *series)
{
	vec_free(&series->points);
	vec_free(&series->buckets);
}
