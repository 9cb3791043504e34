#include "analysis/coverage.h"

#include <math.h>

/* A process is judged by itself if it has this share of the elapsed time, or of all the work. */
#define MIN_TELLING_SHARE 0.25

struct rests_key {
	uint32_t source;
	uint32_t origin;
	uint64_t process;
};

struct slowdown {
	double delay_ns;
	double work_ns;
	double worst_cpu_ns;
};

static void add_rest(rest_vec *rests, const struct record *record)
{
	struct rest rest = { record->time_ns - MIN(record->rest.duration_ns, record->time_ns),
			     record->time_ns };

	if (rests->count && rest.start_ns <= vec_last(rests)->end_ns)
		vec_last(rests)->end_ns = MAX(vec_last(rests)->end_ns, rest.end_ns);
	else
		vec_push(rests, rest);
}

void coverage_add(struct coverage *coverage, const struct dictionary *dictionary, uint32_t origin,
		  const struct record *record)
{
	if (record->type == RECORD_REST) {
		struct rests_key key = { source_id_named(dictionary_string(dictionary,
									   record->rest.source)),
					 origin, record->process };

		add_rest(table_get(&coverage->rests, &key, rest_vec), record);
	} else if (record->type == RECORD_SLOWDOWN) {
		struct slowdown *sum =
			table_get(&coverage->slowdowns, &record->process, struct slowdown);

		sum->delay_ns += (double)record->slowdown.delay_ns;
		sum->work_ns += (double)record->slowdown.work_ns;
		sum->worst_cpu_ns += (double)record->slowdown.worst_cpu_ns;
	}
}

void coverage_cleanup(struct coverage *coverage)
{
	table_for_each(rest_vec, rests, &coverage->rests)
		vec_free(rests);
	table_clear(&coverage->rests);
	table_clear(&coverage->slowdowns);
}

const rest_vec *coverage_rests(const struct coverage *coverage, enum source_id source,
			       uint32_t origin, uint64_t process)
{
	static const rest_vec none;

	return table_find(&coverage->rests, (&(struct rests_key){ source, origin, process }))
		       ?: &none;
}

double coverage_share(const struct coverage *coverage, enum source_id source, uint64_t duration_ns)
{
	uint64_t most_ns = 0;

	table_for_each(const rest_vec, rests, &coverage->rests) {
		uint64_t rested_ns = 0;

		if (((const struct rests_key *)table_key(rests))->source != source)
			continue;
		vec_for_each(rest, rests)
			rested_ns += rest->end_ns - rest->start_ns;
		most_ns = MAX(most_ns, rested_ns);
	}
	return most_ns ? 1 - (double)most_ns / (double)MAX(duration_ns, most_ns) : 1;
}

/*
 * Samples and hooks slow every thread, and probes only their own process. A short process that was
 * slowed much, as one of a build's, counts only within the whole.
 */
double coverage_slowdown(const struct coverage *coverage, uint64_t duration_ns)
{
	const struct slowdown *shared = table_find(&coverage->slowdowns, &(uint64_t){ 0 });
	double by_probes = 0, worst = 0;

	if (!shared || !shared->work_ns)
		return NAN;
	table_for_each(const struct slowdown, own, &coverage->slowdowns) {
		if (own == shared)
			continue;
		by_probes += own->delay_ns / shared->work_ns;
		if (own->work_ns > MIN_TELLING_SHARE * fmin((double)duration_ns, shared->work_ns))
			worst = fmax(worst, own->delay_ns / own->work_ns);
	}
	return fmax(shared->delay_ns / shared->work_ns,
		    shared->worst_cpu_ns / (double)MAX(duration_ns, 1)) +
	       fmax(by_probes, worst);
}
