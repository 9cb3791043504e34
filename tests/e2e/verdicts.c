/* The critical path and its findings, against jobs that time their own planted causes. */
#include "support/paths.h"

#define CAUSES "/usr/bin/python3 \"$OPSCOPE_TESTS\"/workloads/causes.py "

/* The path must have the cause under that function, with the share that the job gave it. */
static const cJSON *check_cause(struct fixture *fx, const char *mode, const char *function)
{
	const cJSON *report = record(fx, "-- " CAUSES "%s", mode);

	assert_path_adds_up(report);
	assert_planted(fx, report, path_time_at(report, function));
	return report;
}

static double lead_pid(const cJSON *report)
{
	return number(report, "path.lead.pid");
}

TEST(a_wait_on_a_queue_is_the_fetching_threads_sleep)
{
	const cJSON *report = check_cause(fx, "prefetch", "fetch");

	assert_text(assert_first_finding(report, "hot_line"), "frame.function", "fetch");
	assert_text(report, "path.parts.0.kind", "sleep");
	assert_true(number(report, "path.parts.0.tid") != lead_pid(report));
	assert_no_finding(report, "synchronization");
	report = check_cause(fx, "slow_consumer", "pause");
	assert_text(assert_first_finding(report, "hot_line"), "frame.function", "pause");
}

TEST(a_sleep_in_a_coroutine_blocks_the_loop_and_an_awaited_one_does_not)
{
	const cJSON *report = check_cause(fx, "event_loop", "check_quota");

	assert_text(assert_first_finding(report, "blocked_event_loop"), "frame.function",
		    "check_quota");
	assert_no_finding(record(fx, "-- " CAUSES "event_loop fixed"), "blocked_event_loop");
}

TEST(work_that_an_event_loop_awaits_is_not_at_the_line_that_started_the_loop)
{
	const cJSON *report = record(
		fx, "-- /usr/bin/python3 -c 'import asyncio, statistics; "
		    "asyncio.run(asyncio.to_thread(statistics.variance, range(4_000_000)))'");

	assert_text(row(report, "findings", "type", "hot_line"), "frame.module", "statistics.py");
}

TEST(a_childs_computing_is_under_the_line_that_waits_for_it)
{
	const cJSON *report = check_cause(fx, "child", "run_tool");
	const cJSON *finding = row(report, "findings", "type", "hot_line");

	assert_no_finding(report, "io_bound");
	assert_text(finding, "frame.function", "run_tool");
	assert_true(number(finding, "pid") != lead_pid(report));
	assert_contains(text(finding, "summary"), "in another process");
}

TEST(a_script_is_no_other_process_to_the_shell_that_started_it)
{
	const cJSON *report = record(
		fx, "-- sh -c '/usr/bin/python3 -c \"for i in range(20_000_000): pass\"; true'");
	const cJSON *finding = assert_first_finding(report, "hot_line");

	assert_true(number(finding, "pid") != lead_pid(report));
	assert_null(strstr(text(finding, "summary"), "another"));
}

TEST(the_path_crosses_pipes_pools_and_sockets)
{
	const char *const modes[] = { "chain", "thread_pool", "spawn", "forkserver", "client" };

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		const cJSON *report = check_cause(fx, modes[i], "crunch");
		const cJSON *finding = assert_first_finding(report, "hot_line");

		assert_contains(text(finding, "frame.function"), "crunch");
		assert_int_equal(number(finding, "pid") == lead_pid(report),
				 strcmp(modes[i], "thread_pool") == 0);
		assert_no_finding(report, "io_bound");
	}
}

TEST(a_server_that_waits_for_requests_is_idle)
{
	const char *const modes[] = { "server", "threaded_server" };
	/* The client's 20 sleeps between its requests. */
	const double slept_ns[] = { 20 * 40 * MS, 20 * 30 * MS };

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		const cJSON *report = check_cause(fx, modes[i], "crunch");

		assert_between(path_time_in(report, "idle"), 0.95 * slept_ns[i],
			       printed(fx, "elapsed") - printed(fx, "planted"));
		assert_no_finding(report, "io_bound");
		assert_no_finding(report, "hang");
	}
}

TEST(a_wait_for_a_server_that_is_not_recorded_is_the_networks)
{
	int port = (int)strtol(child_await(fx, start(fx, CAUSES "remote"), "port"), NULL, 10);
	const cJSON *report = record(fx, "-- env PORT=%d " CAUSES "download", port);

	assert_planted(fx, report, path_time_in(report, "network"));
	assert_text(assert_first_finding(report, "io_bound"), "frame.function", "ask");
}

TEST(a_main_thread_that_only_polls_does_not_lead)
{
	const cJSON *report = check_cause(fx, "supervisor", "crunch");

	assert_contains(text(assert_first_finding(report, "hot_line"), "frame.function"), "crunch");
}

TEST(the_path_is_a_track_of_the_trace)
{
	const cJSON *report = record(fx, "--report t.pftrace -- " CAUSES "prefetch");
	const char *sum = "select sum(dur) from slice where category = 'path' and name glob '%s'";
	scoped(memory) char *all = string_printf(sum, "*");
	scoped(memory) char *asleep = string_printf(sum, "sleep: *");

	assert_figure(report, "path.total_ns", strtod(query_trace(fx, "t.pftrace", all), NULL));
	assert_int_equal(strtod(query_trace(fx, "t.pftrace", asleep), NULL),
			 path_time_in(report, "sleep"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(a_wait_on_a_queue_is_the_fetching_threads_sleep),
		TIMING_TEST(a_sleep_in_a_coroutine_blocks_the_loop_and_an_awaited_one_does_not),
		TIMING_TEST(
			work_that_an_event_loop_awaits_is_not_at_the_line_that_started_the_loop),
		TIMING_TEST(a_childs_computing_is_under_the_line_that_waits_for_it),
		TIMING_TEST(a_script_is_no_other_process_to_the_shell_that_started_it),
		TIMING_TEST(the_path_crosses_pipes_pools_and_sockets),
		TIMING_TEST(a_server_that_waits_for_requests_is_idle),
		TIMING_TEST(a_wait_for_a_server_that_is_not_recorded_is_the_networks),
		TIMING_TEST(a_main_thread_that_only_polls_does_not_lead),
		IN_FIXTURE(the_path_is_a_track_of_the_trace),
	};

	return RUN_TESTS(tests);
}
