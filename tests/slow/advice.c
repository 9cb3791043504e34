/*
 * Each planted fault is recorded, and then timed without opscope, before and after its advice is
 * followed. The gain must be within the finding's bound, and at least half of it.
 */
#include <math.h>

#include "support/reports.h"

#define CAUSES "/usr/bin/python3 \"$OPSCOPE_TESTS\"/workloads/causes.py "
#define TORCH PYTHON ML "torch_causes.py "
#define SCIENCE "\"$OPSCOPE_CACHE/science/bin/python\" " ML "science_causes.py "
/* The bound is of one run and the gain of others, and runs of one program differ by this much. */
#define NOISE 0.05

static double best_time_ns(struct fixture *fx, const char *command)
{
	double best_ns = INFINITY;

	for (int i = 0; i < 2; i++) {
		must(fx, "%s", command);
		best_ns = fmin(best_ns, printed(fx, "elapsed"));
	}
	return best_ns;
}

static void check_fix(struct fixture *fx, const char *type, const char *faulty, const char *fixed)
{
	double bound_ns =
		number(row(record(fx, "-- %s", faulty), "findings", "type", type), "max_gain_ns");
	double before_ns = best_time_ns(fx, faulty), gain_ns = before_ns - best_time_ns(fx, fixed);

	print_message("%s: %.0f of %.0f ms were gained, which is %.2f of the bound\n", type,
		      gain_ns / MS, before_ns / MS, gain_ns / bound_ns);
	assert_between(gain_ns, bound_ns / 2, bound_ns + NOISE * before_ns);
}

#define ADVICE(name, type, command)                             \
	TEST(name)                                              \
	{                                                       \
		check_fix(fx, type, command, command " fixed"); \
	}

ADVICE(whole_arrays, "hot_line", SCIENCE "rows")
ADVICE(overlapping_sleeps, "hot_line", CAUSES "prefetch")
ADVICE(less_for_a_child_to_do, "hot_line", CAUSES "child")
ADVICE(an_awaited_call, "blocked_event_loop", CAUSES "event_loop")
ADVICE(processes_for_threads, "synchronization", CAUSES "gil")
ADVICE(a_higher_threshold, "gc_pressure", CAUSES "garbage")
ADVICE(a_cheaper_sample, "io_bound", TORCH "decoding_loader")
ADVICE(more_workers, "io_bound", TORCH "remote_loader")
ADVICE(batched_operators, "launch_overhead", TORCH "tiny_operators")
ADVICE(one_shape_for_torch, "recompilation", TORCH "recompiled")
ADVICE(one_shape_for_jax, "recompilation", SCIENCE "jax_shapes")

TEST(fewer_requests)
{
	setenv("PORT", child_await(fx, start(fx, CAUSES "remote"), "port "), 1);
	check_fix(fx, "io_bound", CAUSES "download", CAUSES "download fixed");
}

TEST(a_wider_affinity)
{
	check_fix(fx, "cpu_starved", "taskset -c 0 " CAUSES "gil fixed", CAUSES "gil fixed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(whole_arrays),	     TIMING_TEST(overlapping_sleeps),
		TIMING_TEST(less_for_a_child_to_do), TIMING_TEST(an_awaited_call),
		TIMING_TEST(processes_for_threads),  TIMING_TEST(a_higher_threshold),
		TIMING_TEST(a_cheaper_sample),	     TIMING_TEST(more_workers),
		TIMING_TEST(batched_operators),	     TIMING_TEST(one_shape_for_torch),
		TIMING_TEST(one_shape_for_jax),	     TIMING_TEST(fewer_requests),
		TIMING_TEST(a_wider_affinity),
	};

	return RUN_TESTS(tests);
}
