#include "analysis/operators/roofline.h"

#include <math.h>

#include "analysis/path/history.h"

/* The share of a roof that an operator must reach to be called bound by it. */
#define MIN_EFFICIENCY 0.2
/* A roof is a measurement too, so a point that passes it by no more than this is at it. */
#define MAX_EFFICIENCY 1.2
/* A thread counts as working if it has this share of the time of one that calls operators. */
#define MIN_THREAD_SHARE 0.1
/* For a capture that does not give the size of the CPU's last cache. Few have a larger one. */
#define LARGE_CACHE_BYTES (128 << 20)

const char *memory_level_name(enum peak_kind level)
{
	return level == PEAK_MEMORY ? "memory" : level == PEAK_L3 ? "l3" : "l2";
}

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

/* The machine's peaks for the threads that a call can have had. */
struct roofs {
	double of[PEAK_KINDS];	       /* NAN if unknown */
	double size_bytes[PEAK_KINDS]; /* of the caches, likewise */
	double cycled_bytes;
};

/* Cores share the memory's bandwidth and the power for arithmetic, and each has its own caches. */
static struct roofs roofs_of(const struct machine_peaks *peaks, double threads)
{
	struct roofs roofs = {
		.size_bytes = { [PEAK_L2] = peaks->l2_bytes * threads, [PEAK_L3] = peaks->l3_bytes }
	};

	for (enum peak_kind kind = 0; kind < PEAK_KINDS; kind++) {
		double core = peaks->core.of[kind];
		double most = kind == PEAK_L2 || kind == PEAK_L3 ? INFINITY : peaks->all.of[kind];

		roofs.of[kind] = core && most ? MAX(core, MIN(core * threads, most)) : NAN;
	}
	return roofs;
}

/* By its first input. ggml multiplies its quantised types, such as q4_K and iq2_s, as int8. */
static double roof_of_type(const struct roofs *roofs, const char *shape)
{
	static const char *const as_int8[] = { "i8[", "u8[", "q", "iq", "tq" };

	for (size_t i = 0; i < ARRAY_SIZE(as_int8); i++) {
		if (starts_with(shape, as_int8[i]))
			return roofs->of[PEAK_INT8];
	}
	/* A CPU whose bf16 is beyond the benchmark has units for f16 too. Others widen f16. */
	if (starts_with(shape, "bf16[") ||
	    (starts_with(shape, "f16[") && isnan(roofs->of[PEAK_BF16])))
		return roofs->of[PEAK_BF16];
	/* A vector holds half as many doubles. */
	return roofs->of[PEAK_F32] /
	       (starts_with(shape, "f64[") || starts_with(shape, "c128[") ? 2 : 1);
}

/*
 * The fastest level that holds all the program's data. A call that outruns that level found its own
 * data in a faster one, if they fit there, as when the call before it has just made them.
 */
static enum peak_kind level_of(const struct roofs *roofs, const struct call_sums *sums)
{
	enum peak_kind level = PEAK_MEMORY;

	for (enum peak_kind cache = PEAK_L3; cache >= PEAK_L2; cache--) {
		bool outruns =
			call_sums_rate(sums, sums->bytes) > roofs->of[level] * MAX_EFFICIENCY;
		double bytes = outruns ? sums->bytes / sums->calls : roofs->cycled_bytes;

		if (bytes <= roofs->size_bytes[cache] && roofs->of[cache] > roofs->of[level])
			level = cache;
	}
	return level;
}

static void place_point(struct roofline_point *point, const struct roofs *roofs, const char *shape)
{
	const struct call_sums *sums = point->sums;
	double of_compute, of_memory;

	point->level = level_of(roofs, sums);
	point->roof_gb = roofs->of[point->level];
	point->roof_gflops = roof_of_type(roofs, shape);
	of_compute = call_sums_rate(sums, sums->flops) / point->roof_gflops;
	of_memory = call_sums_rate(sums, sums->bytes) / point->roof_gb;
	if (of_compute > MAX_EFFICIENCY)
		point->reason =
			"it is far above the roof of arithmetic, so its FLOPs are overcounted, "
			"or it used narrower types or more threads than the roof is for";
	else if (of_memory > MAX_EFFICIENCY)
		point->reason =
			"it is far above the roof of memory, so its bytes are overcounted, or "
			"it used a cache or more threads than the roof is for";
	/* No narrow type is slower at its best than f32, so memory can still be seen to bind it. */
	else if (isnan(point->roof_gflops) &&
		 call_sums_rate(sums, sums->flops) / roofs->of[PEAK_F32] > of_memory)
		point->reason = "this CPU's peak of arithmetic for its type was not measured";
	else
		point->efficiency = fmin(fmax(of_compute, of_memory), 1);
	if (point->efficiency >= MIN_EFFICIENCY)
		point->bound = of_compute > of_memory ? BOUND_COMPUTE : BOUND_MEMORY;
}

/* A point without FLOPs only moves bytes, and one without bytes cannot be placed. */
static void add_point(struct roofline *roofline, const struct operator_time *row, uint32_t shape,
		      const struct call_sums *sums)
{
	if (isfinite(call_sums_rate(sums, sums->bytes)))
		vec_push(&roofline->points, { row, shape, sums, NAN, BOUND_NEITHER, "" });
}

static int compare_points(const void *left, const void *right)
{
	const struct roofline_point *a = left, *b = right;

	return FIRST_OF(COMPARE(b->sums->total_ns, a->sums->total_ns),
			COMPARE(a->row->name, b->row->name), COMPARE(a->shape, b->shape));
}

void roofline_draw(struct roofline *roofline, struct machine_peaks peaks, double cycled_bytes,
		   const struct operators *operators, const struct tasks *tasks,
		   const struct dictionary *dictionary)
{
	double threads = count_team(tasks, operators->self_ns - operators->other_code_ns);
	struct roofs roofs = roofs_of(&peaks, threads);

	if (isnan(roofs.of[PEAK_F32]) || isnan(roofs.of[PEAK_MEMORY])) {
		/* Not all need be on the CPU: a model is often built on PyTorch's "meta" device. */
		vec_for_each(row, &operators->rows) {
			if (call_sums_rate(&(*row)->sums, (*row)->sums.bytes) > 0)
				roofline->reason = peaks.reason;
		}
		return;
	}
	roofline->threads = threads;
	roofline->gflops = roofs.of[PEAK_F32];
	roofline->gb = roofs.of[PEAK_MEMORY];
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
	vec_for_each(point, &roofline->points)
		roofs.cycled_bytes += point->sums->bytes / fmax(point->sums->calls, 1);
	roofs.cycled_bytes = fmax(roofs.cycled_bytes, cycled_bytes);
	roofline->fits_in_cache =
		roofs.cycled_bytes <= (isnan(peaks.l3_bytes) ? LARGE_CACHE_BYTES : peaks.l3_bytes);
	vec_for_each(point, &roofline->points)
		place_point(point, &roofs, dictionary_string(dictionary, point->shape));
	vec_sort(&roofline->points, compare_points);
}
