/*
 * In each fault the target is unharmed, the capture opens, and any loss is told. A full disk and a
 * killed recorder are in lifecycle.c, and full maps in heap.c, io.c and blocking.c.
 */
#include <signal.h>

#include "support/reports.h"

#define OUR_PROGRAMS "cat /proc/%d/fdinfo/* | sed -n 's/^prog_id:.//p' | sort -u"

TEST(a_stalled_reader_overflows_the_ring_and_the_loss_is_counted)
{
	struct child *target = start(fx, "env PAUSE=1 allocate flood 300000"), *recorder;
	const cJSON *report;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "--heap exact -p %d", target->pid);
	kill(recorder->pid, SIGSTOP);
	child_proceed(target);
	child_await(fx, target, "done");
	kill(recorder->pid, SIGCONT);
	report = stop_recording(fx, recorder);
	assert_true(number(source(report, "heap"), "lost_events") > 0);
	assert_string_equal(text(source(report, "heap"), "status"), "partial");
	assert_between(number(report, "memory.heap.allocations"), 300000, 300010);
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
}

TEST(a_target_may_die_at_any_moment_of_the_attach)
{
	for (int life_ms = 5; life_ms < 800; life_ms *= 2) {
		int status = run(fx,
				 "rm -f opscope.ops; spin %d >out & opscope record -q --heap exact "
				 "-p $!; status=$?; wait $! && exit $status",
				 life_ms);

		assert_in_range(status, 0, 1);
		if (status)
			assert_contains(fx->err, "process");
		else
			assert_true(cJSON_IsTrue(at(parse(fx, must(fx, "opscope report -f json")),
						    "session.complete")));
	}
}

TEST(a_fork_storm_is_followed_whole)
{
	const cJSON *report = record(fx, "-- crowd forks 5000");

	assert_string_equal(fx->out, "5000\n");
	assert_int_equal(cJSON_GetArraySize(at(report, "processes")), 5001);
	assert_string_equal(text(source(report, "processes"), "status"), "exact");
}

static const cJSON *attach_to_2000_threads(struct fixture *fx, int descriptors)
{
	struct child *target = start(fx, "env PAUSE=1 crowd threads 2000"), *recorder;

	child_proceed(target);
	child_await(fx, target, "gathered");
	recorder = start(fx, "prlimit -n%d opscope record -q --report r.json -p %d", descriptors,
			 target->pid);
	eventually(fx, "test -e opscope.ops");
	child_proceed(target);
	child_await(fx, target, "2000");
	assert_int_equal(child_wait(target) | child_wait(recorder), 0);
	return parse(fx, read_file(fx, "r.json"));
}

TEST(two_thousand_threads_each_have_their_row)
{
	const cJSON *report = attach_to_2000_threads(fx, 5000 * (int)sysconf(_SC_NPROCESSORS_ONLN));

	assert_int_equal(cJSON_GetArraySize(at(report, "waits.threads")), 2001);
	assert_string_equal(text(source(report, "processes"), "status"), "exact");
}

TEST(at_the_descriptor_limit_it_says_what_it_lacks)
{
	const cJSON *report = attach_to_2000_threads(fx, 1024);

	assert_int_equal(cJSON_GetArraySize(at(report, "waits.threads")), 2001);
	assert_contains(text(source(report, "processes"), "reason"), "ulimit");
	assert_true(number(row(report, "waits.reasons", "reason", "lock"), "count") >= 2000);
	for (int descriptors = 8; descriptors < 500; descriptors += descriptors / 2) {
		int status =
			run(fx, "rm -f opscope.ops; prlimit -n%d opscope record -q -- echo ran",
			    descriptors);

		assert_string_equal(fx->out, status ? "" : "ran\n");
		if (status)
			assert_contains(fx->err, "ulimit -n");
		else
			must(fx, "opscope report");
	}
}

TEST(two_recorders_count_alike_and_leave_nothing_behind)
{
	struct child *target = start(fx, "env PAUSE=1 spin 300"), *first, *second;

	child_await(fx, target, "ready");
	first = start_recording(fx, "--heap exact --probe heavy -p %d", target->pid);
	second = start(fx, "opscope record -q -o second.ops --heap exact --probe heavy -p %d",
		       target->pid);
	eventually(fx, "test -e second.ops");
	must(fx,
	     "{ " OUR_PROGRAMS "; " OUR_PROGRAMS "; } >programs; test $(wc -l <programs) -gt 20",
	     first->pid, second->pid);
	child_proceed(target);
	child_await(fx, target, "done");
	assert_int_equal(number(op(stop_recording(fx, first), "heavy"), "calls"), 5);
	eventually(fx, "opscope report second.ops -f json | grep "
		       "'\"name\":\"heavy\".*\"timed_calls\":5,'");
	child_stop(second, SIGKILL);
	eventually(fx, "! /usr/sbin/bpftool prog | cut -d: -f1 | grep -xFf programs");
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
}

TEST(an_agent_outlasts_a_full_disk)
{
	must(fx, "mkdir small; unshare -m sh -ec 'mount -t tmpfs -o size=1m none small; "
		 "opscope agent --listen off --period 1s -o small/a -- sh -c \"cat /dev/zero "
		 ">small/filler; sleep 2; rm small/filler; sleep 4; exec spin 300\"; cp $(ls "
		 "small/a/*.ops | tail -n 2) .'");
	assert_contains(fx->err, "free some space");
	assert_contains(must(fx, "opscope report ."), "heavy");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_stalled_reader_overflows_the_ring_and_the_loss_is_counted),
		IN_FIXTURE(a_target_may_die_at_any_moment_of_the_attach),
		IN_FIXTURE(a_fork_storm_is_followed_whole),
		IN_FIXTURE(two_thousand_threads_each_have_their_row),
		IN_FIXTURE(at_the_descriptor_limit_it_says_what_it_lacks),
		IN_FIXTURE(two_recorders_count_alike_and_leave_nothing_behind),
		IN_FIXTURE(an_agent_outlasts_a_full_disk),
	};

	return RUN_TESTS(tests);
}
