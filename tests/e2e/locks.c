/* Contention, idle pools, the GIL, spinning and wakers, against the workloads' own clocks. */
#include "support/reports.h"

#define THREADS "/usr/bin/python3 \"$OPSCOPE_TESTS/workloads/threads.py\""

static double wakes(const cJSON *report, const char *waker, const char *woken)
{
	const cJSON *wakers = at(report, "waits.wakers"), *pair;
	double count = 0;

	cJSON_ArrayForEach(pair, wakers) {
		if (strcmp(text(pair, "waker.name"), waker) == 0 &&
		    strcmp(text(pair, "woken.name"), woken) == 0)
			count += number(pair, "count");
	}
	return count;
}

TEST(locks_are_ranked_with_their_waiters_and_an_idle_pool_is_not_among_them)
{
	const cJSON *report = record(fx, "--report r.pftrace -- locks");

	assert_int_equal(number(report, "waits.locks.0.threads"), 3);
	assert_between(stack_total(report, "waits.locks.0.sites", "wants_hot", "total_ns") /
			       printed(fx, "hot"),
		       0.95, 1.05);
	assert_between(stack_total(report, "waits.locks.1.sites", "wants_cold", "total_ns") /
			       printed(fx, "cold"),
		       0.95, 1.05);
	assert_between(number(report, "waits.contention_ns") /
			       (printed(fx, "hot") + printed(fx, "cold")),
		       0.95, 1.05);
	assert_between(number(report, "waits.idle_ns"), 4 * 380 * MS, 4 * 600 * MS);
	assert_int_equal(number(report, "waits.gil_ns"), 0);

	assert_int_equal(wakes(report, "locks", "cold"), 1);
	assert_int_equal(wakes(report, "locks", "hot"), 1);
	assert_int_equal(wakes(report, "hot", "hot"), 2);
	assert_string_equal(
		query_trace(fx, "r.pftrace",
			    "select count(*) from flow join slice a on a.id = slice_out join slice "
			    "b on b.id = slice_in where a.name = 'wakes' and b.name = 'woken' and "
			    "b.ts = a.ts + 1 having count(*) = (select count(*) from slice where "
			    "name = 'woken')"),
		fixture_keep(fx,
			     string_printf("%.0f\n", list_total(report, "waits.wakers", "count"))));
}

TEST(a_timer_is_no_waker)
{
	const cJSON *report = record(
		fx,
		"-- sh -c 'spin 600 & spin 600 & for i in $(seq 20); do sleep 0.01; done; wait'");

	assert_int_equal(wakes(report, "spin", "sleep"), 0);
	/* Its exec ends the shell's vfork, and its exit the shell's wait, if that has begun. */
	assert_in_range(wakes(report, "sleep", "sh"), 21, 40);
}

TEST(fifty_thousand_stacks_do_not_hide_the_one_that_matters)
{
	const cJSON *report = record(fx, "--hooks exact -- locks stacks");

	assert_between(stack_total(report, "waits.locks.0.sites", "wants_hot", "total_ns") /
			       printed(fx, "hot"),
		       0.95, 1.05);
	assert_string_equal(text(report, "waits.sites_status"), "estimated");
	assert_between(number(row(report, "waits.reasons", "reason", "sleep"), "count"), 40000,
		       50002);
}

TEST(time_waiting_for_the_gil)
{
	const cJSON *report = record(fx, "--heap off -- " THREADS);

	assert_between(number(report, "waits.gil_ns"),
		       0.9 * (printed(fx, "blocked") - printed(fx, "stolen")),
		       1.1 * printed(fx, "blocked"));
	assert_contains(must(fx, "opscope report"), "for the GIL");
	report = record(fx, "--heap off -- " THREADS " idle");
	assert_between(number(report, "waits.gil_ns") + number(report, "waits.contention_ns"), 0,
		       60 * MS);
	assert_between(number(report, "waits.idle_ns"), 800 * MS, 3000 * MS);
}

TEST(spinning_in_a_barrier_is_waiting_and_not_work)
{
	const cJSON *report = record(fx, "-F 1000 -- env OMP_WAIT_POLICY=active team uneven");

	assert_between(number(report, "waits.spinning.total_ns") / printed(fx, "spun"), 0.85, 1.15);
	assert_contains(must(fx, "opscope report"), "spinning in barriers");
	assert_null(strstr(fx->out, "%  libgomp"));
	report = record(fx, "-F 1000 -- env OMP_WAIT_POLICY=passive team even");
	assert_between(number(report, "waits.spinning.total_ns"), 0, 20 * MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(locks_are_ranked_with_their_waiters_and_an_idle_pool_is_not_among_them),
		IN_FIXTURE(a_timer_is_no_waker),
		TIMING_TEST(fifty_thousand_stacks_do_not_hide_the_one_that_matters),
		TIMING_TEST(time_waiting_for_the_gil),
		TIMING_TEST(spinning_in_a_barrier_is_waiting_and_not_work),
	};

	return RUN_TESTS(tests);
}
