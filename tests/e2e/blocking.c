/* Blocked time by reason and stack, against what each waiting function measured for itself. */
#include "support/reports.h"

TEST(planted_waits_have_their_time_stack_and_reason)
{
	const char *const functions[] = { "for_sleep",	 "for_lock",  "for_pipe",
					  "for_network", "for_child", "for_other" };
	const cJSON *report = record(fx, "-- blocking");

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		assert_between(
			waited(report, functions[i], functions[i] + strlen("for_"), "total_ns") /
				printed(fx, functions[i]),
			0.95, 1.05);
	assert_int_equal(waited(report, "for_sleep", "sleep", "count"), 5);
	row(report, "waits.sites.0.stack", "function", "feed");
	assert_contains(must(fx, "opscope report --table waits"), "usleep < for_sleep");
	assert_int_equal(list_total(report, "waits.reasons", "total_ns"),
			 number(report, "waits.totals.blocked_ns"));
	assert_between(stack_share(fx, "--metric wait", "*;main;*for_sleep;*") *
			       number(report, "waits.totals.blocked_ns"),
		       190 * MS, 300 * MS);
}

TEST(waits_for_a_disk_are_told_from_the_rest)
{
	const cJSON *report = record(fx, "-- blocking");
	double disk_ns = printed(fx, "for_disk");

	if (disk_ns < 10 * MS)
		skip_because("the temporary directory is not on a disk");
	/* The truth also takes in what interrupts and the hypervisor took. */
	assert_between(waited(report, "for_disk", "disk", "total_ns") / disk_ns, 0.7, 1.1);
}

static const cJSON *record_uring(struct fixture *fx)
{
	const cJSON *report = record(fx, "--heap off -- uring");

	if (strstr(fx->out, "no io_uring"))
		skip_because("the kernel refuses io_uring here");
	return report;
}

static void assert_only_reason(const cJSON *report, const char *function, const char *reason)
{
	double all_ns = stack_total(report, "waits.sites", function, "total_ns");

	print_message("%s\n", function);
	assert_true(all_ns > 0);
	assert_between(waited(report, function, reason, "total_ns") / all_ns, 0.9, 1);
}

TEST(a_wait_in_io_uring_has_the_reason_of_its_requests)
{
	const cJSON *report = record_uring(fx);

	assert_only_reason(report, "for_socket", "network");
	assert_only_reason(report, "for_pipe", "pipe");
	assert_only_reason(report, "for_registered_pipe", "pipe");
	assert_only_reason(report, "for_timeout", "sleep");
	assert_only_reason(report, "for_socket_then_file", "network");
	assert_only_reason(report, "for_aio_poll", "other");
}

TEST(a_read_of_a_file_through_io_uring_is_the_disks)
{
	const cJSON *report = record_uring(fx);

	if (strstr(fx->out, "no direct I/O") ||
	    !stack_total(report, "waits.sites", "for_disk", "total_ns"))
		skip_because("the temporary directory is not on a disk");
	assert_only_reason(report, "for_disk", "disk");
	assert_only_reason(report, "for_disk_beside_socket", "disk");
}

TEST(a_flood_of_short_waits_is_sampled_and_hides_nothing)
{
	const cJSON *report = record(fx, "--hooks exact -- blocking flood");
	const cJSON *pipes = row(report, "waits.reasons", "reason", "pipe");

	assert_string_equal(text(report, "waits.sites_status"), "estimated");
	assert_between(waited(report, "for_lock", "lock", "total_ns") / printed(fx, "for_lock"),
		       0.95, 1.05);
	assert_between((waited(report, "for_turns", "pipe", "total_ns") +
			waited(report, "answer", "pipe", "total_ns")) /
			       number(pipes, "total_ns"),
		       0.6, 1.4);
	/* By the kernel's count, which also has the few waits of starting up. */
	assert_between(number(pipes, "count") / printed(fx, "voluntary_switches"), 0.99, 1);
	assert_int_equal(list_total(report, "waits.reasons", "total_ns"),
			 number(report, "waits.totals.blocked_ns"));
	assert_contains(must(fx, "opscope report --top 5"), "short waits were sampled");
}

TEST(threads_that_wait_throughout_have_reasons_and_their_own_stacks)
{
	const char *const reasons[] = { "sleep", "lock", "pipe", "network", "other" };
	const char *const callers[] = { "main", "for_lock", "for_pipe", "for_network",
					"for_other" };
	struct child *target = start(fx, "blocking stuck");
	const cJSON *report;

	child_await(fx, target, "ready");
	report = record(fx, "-d 200ms -p %d", target->pid);
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
		assert_int_equal(waited(report, callers[i], reasons[i], "total_ns"),
				 number(report, "session.duration_ns"));
	assert_int_equal(list_total(report, "waits.sites", "count"), ARRAY_SIZE(reasons));
}

TEST(a_python_wait_has_its_line)
{
	const cJSON *report = record(
		fx, "-- /usr/bin/python3 -c 'import time\ndef nap():\n time.sleep(0.5)\nnap()'");

	assert_null(find_row(report, "waits.reasons", "reason", "network"));
	assert_between(stack_share(fx, "--metric wait", "*nap*"), 0.5, 1);
	assert_contains(must(fx, "opscope report"), "sleep  nap (<string>:3)");
	assert_contains(must(fx, "opscope report --table waits"),
			"clock_nanosleep < nap (<string>:3)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(planted_waits_have_their_time_stack_and_reason),
		TIMING_TEST(waits_for_a_disk_are_told_from_the_rest),
		IN_FIXTURE(a_wait_in_io_uring_has_the_reason_of_its_requests),
		IN_FIXTURE(a_read_of_a_file_through_io_uring_is_the_disks),
		TIMING_TEST(a_flood_of_short_waits_is_sampled_and_hides_nothing),
		IN_FIXTURE(threads_that_wait_throughout_have_reasons_and_their_own_stacks),
		TIMING_TEST(a_python_wait_has_its_line),
	};

	return RUN_TESTS(tests);
}
