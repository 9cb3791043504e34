#include "analysis/roofline.h"

#include <math.h>

/* Of its roof, what an operator must reach to be bound by it. */
#define MIN_EFFICIENCY 0.2

const char *bound_name(enum bound bound)
{
	return (const char *[]){ "", "compute", "memory" }[bound];
}

/* The busiest thread, and as many more as its process kept at work while operators ran. */
static double count_team(const struct tasks *tasks, double operators_ns, double spinning_ns)
{
	const struct thread_summary *busiest =
		tasks->threads.count ? tasks->threads.items[0] : NULL;
	double others_ns =
		busiest ? (double)(busiest->process->cpu_ns - busiest->state_ns[THREAD_RUNNING]) -
				  spinning_ns
			: 0;

	return 1 + MIN(fmax(round(others_ns / operators_ns), 0),
		       (double)tasks->threads.count - !!busiest);
}

static void add_point(struct roofline *roofline, const struct operator_time *row, uint32_t shape,
		      const struct call_sums *sums)
{
	double of_compute = call_sums_rate(sums, sums->flops) / roofline->gflops,
	       of_memory = call_sums_rate(sums, sums->bytes) / roofline->gb;
	double efficiency = fmax(of_compute, of_memory);

	/* Without FLOPs it only moves bytes. Without bytes, there is no telling. */
	if (isfinite(of_memory))
		vec_push(&roofline->points, { row, shape, sums, efficiency,
					      efficiency < MIN_EFFICIENCY ? BOUND_NEITHER
					      : of_compute > of_memory	  ? BOUND_COMPUTE
									  : BOUND_MEMORY });
}

static int compare_points(const void *left, const void *right)
{
	const struct roofline_point *a = left, *b = right;

	return FIRST_OF(COMPARE(b->sums->total_ns, a->sums->total_ns),
			COMPARE(a->row->name, b->row->name), COMPARE(a->shape, b->shape));
}

void roofline_draw(struct roofline *roofline, struct machine_peaks peaks,
		   const struct operators *operators, const struct tasks *tasks,
		   uint64_t spinning_ns)
{
	if (!(peaks.core_gflops > 0 && peaks.core_gb > 0 && peaks.all_gflops > 0 &&
	      peaks.all_gb > 0))
		return;
	roofline->threads = count_team(tasks, operators->self_ns, (double)spinning_ns);
	roofline->gflops = MAX(peaks.core_gflops,
			       MIN(peaks.core_gflops * roofline->threads, peaks.all_gflops));
	roofline->gb = MAX(peaks.core_gb, MIN(peaks.core_gb * roofline->threads, peaks.all_gb));
	vec_for_each(each, &operators->rows) {
		const struct operator_time *row = *each;

		/* Work counts once, for the outermost operator that has a formula for it. */
		if (row->sums.inherits || row->nested_ns > row->timed_ns / 2 || !row->timed_calls)
			continue;
		if (!row->parts[PART_SHAPE].count)
			add_point(roofline, row, 0, &row->sums);
		vec_for_each(part, &row->parts[PART_SHAPE])
			add_point(roofline, row, (*part)->shape, &(*part)->sums);
	}
	vec_sort(&roofline->points, compare_points);
}
