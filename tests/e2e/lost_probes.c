/* When the kernel drops probes, they are attached again, or the figures say that they are partial.
 */
#include <signal.h>

#include "support/reports.h"

#define BLOCKS 4000

static void assert_exact(const cJSON *report)
{
	assert_int_equal(site_total(report, "count_blocks", "allocations"), BLOCKS);
	assert_int_equal(site_total(report, "count_blocks", "live_bytes"), 0);
}

static void assert_partial(const cJSON *report, const char *name, const char *why)
{
	assert_string_equal(text(source(report, name), "status"), "partial");
	assert_contains(text(source(report, name), "reason"), why);
}

TEST(an_exec_from_another_thread_loses_no_call)
{
	const cJSON *report = record(fx, "-- counted exec counted");

	assert_exact(report);
	assert_string_equal(text(report, "memory.heap.status"), "exact");
	report = record(fx, "--probe count_blocks -- counted exec counted exec counted");
	assert_exact(report);
	assert_int_equal(number(op(report, "count_blocks"), "calls"), 2);
	assert_string_equal(text(op(report, "count_blocks"), "status"), "exact");
}

TEST(nor_does_one_in_a_process_that_was_attached_to)
{
	struct child *target = start(fx, "env PAUSE=1 counted exec env -u PAUSE counted"),
		     *recorder;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "-p %d", target->pid);
	child_proceed(target);
	assert_int_equal(child_wait(recorder), 0);
	assert_exact(parse(fx, read_file(fx, "r.json")));
}

static const cJSON *record_killing_keeper(struct fixture *fx, const char *options)
{
	struct child *recorder = start_recording(fx, "%s -- env PAUSE=1 counted", options);
	long keeper;

	child_await(fx, recorder, "halfway");
	keeper = strtol(must(fx, "pgrep -P %d probe-keeper", recorder->pid), NULL, 10);
	assert_int_equal(kill((pid_t)keeper, SIGKILL), 0);
	eventually(fx, "grep 'State:.Z' /proc/%ld/status", keeper);
	child_proceed(recorder);
	assert_int_equal(child_wait(recorder), 0);
	return parse(fx, read_file(fx, "r.json"));
}

TEST(a_dead_keeper_makes_every_probed_figure_partial)
{
	const cJSON *report = record_killing_keeper(fx, "--probe count_blocks");

	assert_partial(report, "heap", "probe-keeper");
	assert_string_equal(text(report, "memory.heap.status"), "partial");
	assert_int_equal(site_total(report, "count_blocks", "allocations"), BLOCKS / 2);
	assert_partial(report, "ops", "probe-keeper");
	assert_string_equal(text(op(report, "count_blocks"), "status"), "partial");
	assert_partial(record_killing_keeper(fx, "--heap sampled"), "heap", "probe-keeper");
}

TEST(so_do_a_main_thread_that_exits_and_pages_that_are_dropped)
{
	assert_partial(record(fx, "-- counted main-exits"), "heap", "main thread exited");
	assert_partial(record(fx, "-- counted drops-pages"), "heap", "dropped the pages");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(an_exec_from_another_thread_loses_no_call),
		IN_FIXTURE(nor_does_one_in_a_process_that_was_attached_to),
		IN_FIXTURE(a_dead_keeper_makes_every_probed_figure_partial),
		IN_FIXTURE(so_do_a_main_thread_that_exits_and_pages_that_are_dropped),
	};

	return RUN_TESTS(tests);
}
