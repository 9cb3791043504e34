#include "analysis/operators/roofline.h"

#include <math.h>

#include "analysis/path/history.h"

/* The share of a roof that an operator must reach to be called bound by it. */
#define MIN_EFFICIENCY 0.2
/* A roof is a measurement too, so a point that passes it by no more than this is at it. */
#define MAX_EFFICIENCY 1.2
/* A thread counts as working if it has this share of the time of one that calls operators. */
#define MIN_THREAD_SHARE 0.1

const char *bound_name(enum bound bound)
{
	return (const char *[]){ "", "compute", "memory" }[bound];
}

/* A pool's thread spins while it has nothing to do, and so is on a CPU whether it helps or not. */
static double working_ns(const struct thread_summary *thread)
{
	return (double)thread->state_ns[THREAD_RUNNING] -
	       (thread->history ? (double)thread->history->spinning_ns : 0);
}

/*
 * How many threads one call of an operator can have had: its caller, and that caller's share of the
 * other threads at work. It is no average, as the calls that matter are those that use them all.
 */
static double count_team(const struct tasks *tasks, double operators_ns)
{
	scoped(table) struct table processes = {};
	double most_ns = 1, callers = 0, helpers = 0;

	vec_for_each(thread, &tasks->threads)
		most_ns = fmax(most_ns, (double)(*thread)->operators_ns);
	vec_for_each(thread, &tasks->threads) {
		if ((double)(*thread)->operators_ns >= most_ns * MIN_THREAD_SHARE) {
			table_get(&processes, &(*thread)->process->id, bool);
			callers++;
		}
	}
	vec_for_each(each, &tasks->threads) {
		const struct thread_summary *thread = *each;

		if (table_find(&processes, &thread->process->id) &&
		    (double)thread->operators_ns < most_ns * MIN_THREAD_SHARE &&
		    working_ns(thread) >= operators_ns / callers * MIN_THREAD_SHARE)
			helpers++;
	}
	return 1 + (callers ? round(helpers / callers) : 0);
}

/* The peak is of 32-bit floats. A vector holds half as many doubles. */
static double roof_of_type(const struct roofline *roofline, const char *shape)
{
	return roofline->gflops /
	       (starts_with(shape, "f64[") || starts_with(shape, "c128[") ? 2 : 1);
}

static void add_point(struct roofline *roofline, const struct dictionary *dictionary,
		      const struct operator_time *row, uint32_t shape, const struct call_sums *sums)
{
	double gflops = roof_of_type(roofline, dictionary_string(dictionary, shape));
	double of_compute = call_sums_rate(sums, sums->flops) / gflops,
	       of_memory = call_sums_rate(sums, sums->bytes) / roofline->gb;
	double efficiency = fmax(of_compute, of_memory);
	struct roofline_point point = { row, shape, sums, NAN, BOUND_NEITHER, "", gflops };

	/* A point without FLOPs only moves bytes, and one without bytes cannot be placed. */
	if (!isfinite(of_memory))
		return;
	if (of_compute > MAX_EFFICIENCY)
		point.reason =
			"it is far above the roof of arithmetic, so its FLOPs are overcounted, "
			"or it used narrower types or more threads than the roof is for";
	else if (of_memory > MAX_EFFICIENCY)
		point.reason =
			"it is far above the roof of memory, so its bytes are overcounted, or "
			"it used a cache or more threads than the roof is for";
	else
		point.efficiency = fmin(efficiency, 1);
	if (point.efficiency >= MIN_EFFICIENCY)
		point.bound = of_compute > of_memory ? BOUND_COMPUTE : BOUND_MEMORY;
	vec_push(&roofline->points, point);
}

static int compare_points(const void *left, const void *right)
{
	const struct roofline_point *a = left, *b = right;

	return FIRST_OF(COMPARE(b->sums->total_ns, a->sums->total_ns),
			COMPARE(a->row->name, b->row->name), COMPARE(a->shape, b->shape));
}

void roofline_draw(struct roofline *roofline, struct machine_peaks peaks,
		   const struct operators *operators, const struct tasks *tasks,
		   const struct dictionary *dictionary)
{
	if (!(peaks.core_gflops > 0 && peaks.core_gb > 0 && peaks.all_gflops > 0 &&
	      peaks.all_gb > 0)) {
		/* Not all need be on the CPU: a model is often built on PyTorch's "meta" device. */
		vec_for_each(row, &operators->rows) {
			if (call_sums_rate(&(*row)->sums, (*row)->sums.bytes) > 0)
				roofline->reason = peaks.reason;
		}
		return;
	}
	roofline->threads = count_team(tasks, operators->self_ns - operators->other_code_ns);
	roofline->gflops = MAX(peaks.core_gflops,
			       MIN(peaks.core_gflops * roofline->threads, peaks.all_gflops));
	roofline->gb = MAX(peaks.core_gb, MIN(peaks.core_gb * roofline->threads, peaks.all_gb));
	vec_for_each(each, &operators->rows) {
		const struct operator_time *row = *each;

		/* Work counts once, for the outermost operator that has a formula for it. */
		if (row->sums.inherits || row->nested_ns > row->timed_ns / 2 || !row->timed_calls)
			continue;
		if (!row->parts[PART_SHAPE].count)
			add_point(roofline, dictionary, row, 0, &row->sums);
		vec_for_each(part, &row->parts[PART_SHAPE])
			add_point(roofline, dictionary, row, (*part)->shape, &(*part)->sums);
	}
	vec_sort(&roofline->points, compare_points);
}
