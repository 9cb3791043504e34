#include "analysis/diff.h"

#include <math.h>

#include "analysis/stacks/places.h"

#define MIN_STEPS 5

struct side {
	struct diff *diff;
	enum diff_side which;
	const struct profile *profile;
};

/* A name that one side lacks is 0 there, if that side measured its source. */
static void add(const struct side *side, enum diff_part part, enum source_id source,
		const char *name, double value)
{
	struct diff *diff = side->diff;
	struct diff_row *row =
		table_get_bytes(&diff->by_name[part], name, strlen(name), sizeof(*row));

	for (int i = 0; i < 2 && !row->name; i++) {
		enum status status = profile_source(diff->profiles[i], source)->status;

		row->values[i] = status < STATUS_UNAVAILABLE ? 0 : NAN;
		row->status = MAX(row->status, MIN(status, STATUS_PARTIAL));
	}
	row->name = table_key(row);
	row->values[side->which] += value;
}

static void add_time(const struct side *side, enum diff_part part, enum source_id source,
		     const char *name, double value_ns)
{
	add(side, part, source, name, value_ns * side->diff->scales[side->which]);
}

static double mean_step_ns(const struct profile *profile)
{
	return (double)profile->steps.shown->total_ns / (double)profile->steps.shown->count;
}

static void add_totals(const struct side *side)
{
	const struct profile *profile = side->profile;
	const struct step_set *steps = profile->steps.shown;

	if (side->diff->is_per_step) {
		add(side, DIFF_TOTALS, SOURCE_PROCESSES, "mean step", mean_step_ns(profile));
		add(side, DIFF_TOTALS, SOURCE_CPU, "median step",
		    (double)percentile_of(steps->buckets, 50, steps->min_ns, steps->max_ns));
		add(side, DIFF_TOTALS, SOURCE_CPU, "p99 step",
		    (double)percentile_of(steps->buckets, 99, steps->min_ns, steps->max_ns));
	}
	add_time(side, DIFF_TOTALS, SOURCE_PROCESSES, "elapsed", (double)profile->duration_ns);
	add_time(side, DIFF_TOTALS, SOURCE_SCHED, "on CPU",
		 (double)profile->tasks.state_ns[THREAD_RUNNING]);
	if (profile_measured(profile, SOURCE_GC))
		add_time(side, DIFF_TOTALS, SOURCE_GC, "collecting garbage",
			 (double)profile->memory.collections.pause_ns);
}

static void add_work(const struct side *side)
{
	const struct profile *profile = side->profile;

	vec_for_each(row, &profile->operators.rows)
		add_time(side, DIFF_OPERATORS, SOURCE_OPS, profile_string(profile, (*row)->name),
			 (*row)->timed_calls ? (*row)->self_ns : NAN);
	vec_for_each(row, &profile->cpu.functions) {
		if (row->self_ns)
			add_time(side, DIFF_FUNCTIONS, SOURCE_CPU,
				 profile_string(profile, row->place.function),
				 (double)row->self_ns);
	}
	add_time(side, DIFF_WAITS, SOURCE_SCHED, "run queue",
		 (double)profile->tasks.state_ns[THREAD_RUNNABLE]);
	vec_for_each(reason, &profile->waits.reasons)
		add_time(side, DIFF_WAITS, SOURCE_SCHED, wait_reason_name(reason->reason),
			 (double)reason->total_ns);
}

/* Sites go by function, as lines move between versions. */
static void add_memory(const struct side *side)
{
	const struct profile *profile = side->profile;

	add(side, DIFF_MEMORY, SOURCE_RESIDENT, "resident peak",
	    (double)profile->tasks.peak_resident_bytes ?: NAN);
	for (int i = 0; i < POOL_KINDS; i++) {
		const struct pool *pool = &profile->memory.pools[i];
		scoped(memory) char *peak = concat(pool_name(i), " peak", NULL);

		if (i != POOL_RESIDENT && pool->sites.count)
			add(side, DIFF_MEMORY, pool_source(i), peak,
			    (double)pool->totals.peak_bytes);
		vec_for_each(site, &pool->sites) {
			uint32_t function =
				profile->dictionary.frames
					.items[findings_frame_of(profile, (*site)->stack)]
					.function;
			scoped(memory) char *name = concat(
				peak, " in ",
				function ? profile_string(profile, function) : FRAME_UNKNOWN, NULL);

			if ((*site)->part.figures.peak_bytes)
				add(side, DIFF_MEMORY, pool_source(i), name,
				    (double)(*site)->part.figures.peak_bytes);
		}
	}
}

static double size_of_change(const struct diff_row *row)
{
	return fmax(fabs(row->values[AFTER] - row->values[BEFORE]), -1);
}

static int compare_rows(const void *left, const void *right)
{
	const struct diff_row *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(size_of_change(b), size_of_change(a)) ?: strcmp(a->name, b->name);
}

static bool has_steps(const struct profile *profile)
{
	return profile->steps.shown && profile->steps.all.count >= MIN_STEPS &&
	       profile_steps_status(profile) < STATUS_PARTIAL;
}

/* Steps that were inferred from their ends number one fewer than there were. */
static double count_steps(const struct profile *profile)
{
	return (double)profile->steps.all.count + !profile->steps.marker.is_whole_step;
}

void diff_make(struct diff *diff, const struct profile *before, const struct profile *after,
	       bool may_use_steps)
{
	*diff = (struct diff){ { [BEFORE] = before, [AFTER] = after },
			       may_use_steps && has_steps(before) && has_steps(after) };
	for (enum diff_side which = 0; which < 2; which++) {
		struct side side = { diff, which, diff->profiles[which] };

		diff->scales[which] = diff->is_per_step ? 1 / count_steps(side.profile) : 1;
		add_totals(&side);
		add_work(&side);
		add_memory(&side);
	}
	for (int i = 0; i < DIFF_PARTS; i++) {
		table_for_each(const struct diff_row, row, &diff->by_name[i])
			vec_push(&diff->rows[i], row);
		if (i != DIFF_TOTALS)
			vec_sort(&diff->rows[i], compare_rows);
	}
	diff->time_change =
		(diff->is_per_step ? mean_step_ns(after) / mean_step_ns(before)
				   : (double)after->duration_ns / (double)before->duration_ns) -
		1;
	diff->memory_change = ((double)after->tasks.peak_resident_bytes ?: NAN) /
				      ((double)before->tasks.peak_resident_bytes ?: NAN) -
			      1;
}

void diff_cleanup(struct diff *diff)
{
	for (int i = 0; i < DIFF_PARTS; i++) {
		vec_free(&diff->rows[i]);
		table_clear(&diff->by_name[i]);
	}
}
