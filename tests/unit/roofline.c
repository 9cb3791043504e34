/* Which roofs a call is set against, and what is said of a call that passes one. */
#include <math.h>

#include "analysis/operators/roofline.h"
#include "analysis/path/history.h"
#include "support/fixture.h"

#define SECOND 1000000000

/* Eight CPUs, whose memory serves four. */
static const struct machine_peaks peaks = { { { 100, 20 } }, { { 800, 80 } }, "unknown", NAN, NAN };

struct made_thread {
	double operators_s;
	double running_s;
	double spinning_s; /* of that */
};

struct verdict {
	double threads;
	double efficiency;
	enum bound bound;
	const char *reason;
};

/* Of one operator that does so much each second, in a process with these threads. */
static struct verdict judge(double gflops, double gb, const struct made_thread *made, size_t count)
{
	struct operator_time row = { .timed_calls = 1,
				     .sums = { 1, SECOND, gflops * SECOND, gb * SECOND } };
	const struct process_summary process = { .id = 1 };
	scoped(memory) struct thread_summary *threads = xcalloc(count, sizeof(*threads));
	scoped(memory) struct history *histories = xcalloc(count, sizeof(*histories));
	struct operators operators = {};
	struct roofline roofline = {};
	struct tasks tasks = {};
	struct dictionary dictionary;
	struct verdict verdict;

	for (size_t i = 0; i < count; i++) {
		threads[i].process = &process;
		threads[i].operators_ns = (uint64_t)(made[i].operators_s * SECOND);
		threads[i].state_ns[THREAD_RUNNING] = (uint64_t)(made[i].running_s * SECOND);
		threads[i].history = &histories[i];
		histories[i].spinning_ns = (uint64_t)(made[i].spinning_s * SECOND);
		operators.self_ns += made[i].operators_s * SECOND;
		vec_push(&tasks.threads, &threads[i]);
	}
	vec_push(&operators.rows, &row);
	dictionary_init(&dictionary);
	roofline_draw(&roofline, peaks, 0, &operators, &tasks, &dictionary);
	dictionary_cleanup(&dictionary);
	verdict = (struct verdict){ roofline.threads, roofline.points.items->efficiency,
				    roofline.points.items->bound, roofline.points.items->reason };
	vec_free(&roofline.points);
	vec_free(&operators.rows);
	vec_free(&tasks.threads);
	return verdict;
}

#define JUDGE(gflops, gb, ...)                                   \
	judge(gflops, gb, (struct made_thread[]){ __VA_ARGS__ }, \
	      sizeof((struct made_thread[]){ __VA_ARGS__ }) / sizeof(struct made_thread))

static void a_helper_that_works_part_of_the_time_raises_the_roofs(void **state)
{
	struct verdict verdict = JUDGE(15, 30, { 10, 12 }, { 0, 3 });

	assert_int_equal(JUDGE(15, 30, { 10, 12 }, { 0, 12, 11.5 }).threads, 1);
	assert_int_equal(verdict.threads, 2);
	assert_float_equal(verdict.efficiency, 0.75, 1e-6);
	assert_int_equal(verdict.bound, BOUND_MEMORY);
}

static void idle_threads_and_other_callers_do_not(void **state)
{
	assert_int_equal(JUDGE(90, 1, { 10, 12 }, { 0, 0.1 }, { 0, 0.1 }).threads, 1);
	assert_int_equal(JUDGE(90, 1, { 10, 12 }, { 9, 12 }, { 8, 12 }).threads, 1);
	assert_int_equal(JUDGE(90, 1, { 10, 12 }, { 9, 12 }, { 0, 8 }, { 0, 8 }).threads, 2);
}

static void a_point_far_above_a_roof_has_no_verdict(void **state)
{
	struct verdict at = JUDGE(105, 1, { 1, 1 }), arithmetic = JUDGE(5000, 1, { 1, 1 }),
		       memory = JUDGE(60, 50, { 1, 1 });

	assert_true(at.efficiency == 1 && at.bound == BOUND_COMPUTE);
	assert_true(isnan(arithmetic.efficiency) && arithmetic.bound == BOUND_NEITHER);
	assert_contains(arithmetic.reason, "FLOPs are overcounted");
	assert_true(isnan(memory.efficiency) && memory.bound == BOUND_NEITHER);
	assert_contains(memory.reason, "cache");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_helper_that_works_part_of_the_time_raises_the_roofs),
		cmocka_unit_test(idle_threads_and_other_callers_do_not),
		cmocka_unit_test(a_point_far_above_a_roof_has_no_verdict),
	};

	return RUN_TESTS(tests);
}
