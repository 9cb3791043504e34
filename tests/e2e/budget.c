/* The governor on programs that do little but what is hooked. It is judged by counts of events. */
#include <signal.h>

#include "support/paths.h"
#include "support/reports.h"

#define ON_ONE_CPU "taskset -c 0 "

static double zeros_read(const cJSON *report)
{
	return number(row(report, "io.files", "name", "/dev/zero"), "read.calls");
}

TEST(a_flood_of_reads_is_seen_only_in_turns_unless_exact)
{
	const cJSON *report = record(fx, "-- costly reads 15000000");

	assert_text(report, "io.status", "partial");
	assert_contains(text(source(report, "io"), "reason"), "--hooks exact");
	assert_between(zeros_read(report), 10000, 3000000);
	report = record(fx, "--hooks exact -- costly reads 1000000");
	assert_text(report, "io.status", "exact");
	assert_int_equal(zeros_read(report), 1000000);
	assert_figure(source(report, "io"), "rest_share", 0);
}

/* The two functions take turns in a fixed pattern, which a sample could keep step with. */
TEST(a_flood_of_page_faults_is_thinned_and_keeps_its_shares)
{
	const cJSON *report = record(fx, "--hooks exact -- costly faults 1000000");
	double whole_cost_ns = number(source(report, "pages"), "overhead_ns");
	const cJSON *sites;

	report = record(fx, "-- costly faults 1000000");
	sites = at(report, "memory.resident.sites");
	assert_between(number(source(report, "pages"), "overhead_ns") / whole_cost_ns, 0.25, 0.6);
	assert_between(number(row(sites, "", "stack.0.function", "touch_one"), "allocations"),
		       180e3, 320e3);
	assert_between(number(row(sites, "", "stack.0.function", "touch_three"), "allocations"),
		       680e3, 820e3);
}

TEST(threads_totals_and_a_long_waits_waker_outlast_rests)
{
	const cJSON *report = record(fx, "-- " ON_ONE_CPU "sh -c 'costly turns 500000; exit'");
	const cJSON *shell = row(report, "waits.threads", "name", "sh");
	double switches = printed(fx, "switches"),
	       seen = list_total(report, "waits.reasons", "count");

	assert_between(seen / switches, 0.001, 0.3);
	assert_between((number(report, "waits.totals.switches") - number(shell, "switches")) /
			       switches,
		       0.999, 1.001);
	assert_text(report, "waits.status", "estimated");
	assert_text(report, "waits.sites_status", "partial");
	assert_path_adds_up(report);
	/* The shell waits for its child throughout, and the child wakes it in a rest. */
	assert_between(path_time_in(report, "other") / number(report, "path.total_ns"), 0, 0.1);
	assert_between(path_time_in(report, "unknown") / number(report, "path.total_ns"), 0, 0.2);
}

/* A Go program starts several threads, which all end at once. Each run takes about 1 ms. */
TEST(threads_that_exit_together_in_a_rest_do_not_live_on)
{
	const cJSON *report =
		record(fx, "--budget 1 -- sh -c 'timeout 1 dd if=/dev/zero of=/dev/null bs=1; "
			   "for i in $(seq 3000); do gofmt -h 2>/dev/null; done; true'");
	const cJSON *threads = at(report, "waits.threads"), *thread;

	assert_between(number(source(report, "sched"), "rest_share"), 0.5, 1);
	assert_between(cJSON_GetArraySize(threads), 6000, 100000);
	cJSON_ArrayForEach(thread, threads) {
		if (cJSON_IsNull(at(thread, "name")) || strcmp(text(thread, "name"), "gofmt") == 0)
			assert_between(number(thread, "on_cpu_ns"), 0, 50 * MS);
	}
}

/* The kernel takes a watched thread's perf events off the CPU at each switch, even in a rest. */
TEST(what_following_a_thread_adds_to_its_switches_counts)
{
	struct child *target = start(fx, ON_ONE_CPU "env PAUSE=1 blocking turns");
	struct child *recorder;
	const cJSON *report;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap off -p %d", target->pid);
	child_proceed(target);
	child_wait(target);
	report = stop_recording(fx, recorder);
	assert_between(number(source(report, "processes"), "overhead_ns") /
			       number(report, "waits.totals.switches"),
		       50, 5000);
}

TEST(hooks_come_back_when_a_program_calms_down)
{
	const cJSON *report =
		record(fx, "-- sh -c 'costly reads 3000000; sleep 1.5; head -c 3000 /dev/urandom' "
			   ">/dev/null");

	assert_true(number(source(report, "io"), "rest_share") > 0);
	assert_figure(row(report, "io.files", "name", "/dev/urandom"), "read.bytes", 3000);
}

TEST(what_hooks_cost_a_bystander_counts)
{
	struct child *target = start(fx, "cat");
	struct child *recorder = start_recording(fx, "-p %d", target->pid);
	const cJSON *report;

	must(fx, "costly calls 20000000");
	report = stop_recording(fx, recorder);
	assert_between(number(source(report, "io"), "rest_share"), 0.3, 1);
	assert_between(number(source(report, "pages"), "rest_share"), 0.3, 1);
	child_stop(target, SIGTERM);
}

static double allocations_seen(struct fixture *fx, int processes)
{
	return number(record(fx, "-- sh -c 'for i in $(seq %d); do allocate pairs 30000000; done'",
			     processes),
		      "memory.heap.allocations");
}

TEST(many_processes_share_one_allowance)
{
	double by_one = allocations_seen(fx, 1);

	assert_between(allocations_seen(fx, 6) / by_one, 0.3, 3);
}

/* A pair of calls takes tens of nanoseconds, and thousands with breakpoints in them. */
TEST(a_worker_that_is_not_traced_sheds_the_probes_that_it_inherits)
{
	record(fx, "-- costly workers 2 500 2000000");
	assert_between(printed(fx, "last_pair_ns"), 1, 400);
	/* These end before they could be probed, so it is their parent's probes that come off. */
	record(fx, "-- costly workers 200 0 5000");
	assert_between(printed(fx, "last_pair_ns"), 1, 400);
}

/* The calls are long, as what a trap costs changes by a third during a run on a shared host. */
TEST(a_thread_that_spins_does_not_skew_an_estimate)
{
	const cJSON *report =
		record(fx, "--budget 4 --probe operate -- costly dispatch 30000 1 160000");

	assert_text(op(report, "operate"), "status", "estimated");
	assert_between(number(op(report, "operate"), "calls"), 27000, 33000);
}

/* One wait for the CPU is as long as hundreds of the brief calls. */
TEST(waits_for_a_cpu_do_not_skew_estimated_times)
{
	const cJSON *report =
		record(fx, "--budget 1 --probe 'operate*' -- " ON_ONE_CPU "costly steps 1000 1");
	double tenth_ns = printed(fx, "elapsed") / 10;

	assert_text(op(report, "operate_briefly"), "status", "estimated");
	assert_between(number(op(report, "operate_briefly"), "total_ns") / tenth_ns, 0.8, 1.2);
	assert_between(number(op(report, "operate_again"), "total_ns") / tenth_ns, 0.8, 1.2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(a_flood_of_reads_is_seen_only_in_turns_unless_exact),
		TIMING_TEST(a_flood_of_page_faults_is_thinned_and_keeps_its_shares),
		TIMING_TEST(threads_totals_and_a_long_waits_waker_outlast_rests),
		TIMING_TEST(threads_that_exit_together_in_a_rest_do_not_live_on),
		TIMING_TEST(what_following_a_thread_adds_to_its_switches_counts),
		TIMING_TEST(hooks_come_back_when_a_program_calms_down),
		TIMING_TEST(what_hooks_cost_a_bystander_counts),
		TIMING_TEST(many_processes_share_one_allowance),
		TIMING_TEST(a_worker_that_is_not_traced_sheds_the_probes_that_it_inherits),
		TIMING_TEST(a_thread_that_spins_does_not_skew_an_estimate),
		TIMING_TEST(waits_for_a_cpu_do_not_skew_estimated_times),
	};

	return RUN_TESTS(tests);
}
