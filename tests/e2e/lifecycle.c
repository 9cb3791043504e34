/* Starting and stopping, and that the target comes to no harm whatever happens to the recorder. */
#include <signal.h>

#include "support/reports.h"

TEST(the_exit_status_is_the_commands)
{
	assert_int_equal(run(fx, "opscope record -q --report r.json -- sh -c 'exit 7'"), 7);
	assert_int_equal(number(parse(fx, read_file(fx, "r.json")), "session.exit_code"), 7);
	assert_int_equal(run(fx, "opscope record -q --report r.json -- sh -c 'kill -SEGV $$'"),
			 139);
	assert_int_equal(number(parse(fx, read_file(fx, "r.json")), "session.exit_code"), 139);
	assert_contains(must(fx, "opscope report"), "killed by SIGSEGV");
	assert_int_equal(run(fx, "opscope record -q -- sh -c 'exit 139'"), 139);
	assert_null(strstr(must(fx, "opscope report"), "killed"));
}

TEST(the_command_inherits_nothing_of_ours)
{
	const char *show = "sh -c 'cat; ls /proc/$$/fd; grep -E \"^Sig(Blk|Ign)\" "
			   "/proc/self/status; ulimit -n; nice; env -u _; echo e >&2'";
	const char *plain = must(fx, "ulimit -Sn 999; echo in | %s", show);

	assert_string_equal(must(fx, "ulimit -Sn 999; echo in | opscope record -q -- %s", show),
			    plain);
	assert_string_equal(fx->err, "e\n");
}

TEST(signals_stop_the_recorder_and_not_an_attached_target)
{
	static const int signals[] = { SIGINT, SIGTERM };
	struct child *target = start(fx, "env PAUSE=1 spin 10");

	child_await(fx, target, "ready");
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		const cJSON *report;

		assert_int_equal(child_stop(start_recording(fx, "-p %d", target->pid), signals[i]),
				 0);
		report = parse(fx, read_file(fx, "r.json"));
		assert_true(cJSON_IsTrue(at(report, "session.complete")));
		assert_true(cJSON_IsNull(at(report, "session.exit_code")));
		assert_int_equal(number(report, "processes.0.pid"), target->pid);
	}
	child_proceed(target);
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
}

TEST(a_signal_to_the_recorder_alone_leaves_its_command_running)
{
	struct child *recorder = start_recording(fx, "-- env PAUSE=1 spin 10");

	child_await(fx, recorder, "ready");
	assert_int_equal(child_stop(recorder, SIGTERM), 143);
	assert_true(cJSON_IsTrue(at(parse(fx, read_file(fx, "r.json")), "session.complete")));
	child_proceed(recorder);
	child_await(fx, recorder, "done");
	child_proceed(recorder);
}

TEST(ctrl_c_reaches_the_command_and_the_report_is_written)
{
	struct child *terminal = start(
		fx, "script -qec 'exec opscope record -q --report r.json -- sleep 100' /dev/null");

	eventually(fx, "test -e opscope.ops");
	assert_int_equal(write(terminal->input, "\003", 1), 1);
	assert_int_equal(child_wait(terminal), 130);
	assert_int_equal(number(parse(fx, read_file(fx, "r.json")), "session.exit_code"), 130);
}

TEST(a_duration_leaves_the_command_to_finish)
{
	const cJSON *report;

	assert_int_equal(run(fx, "opscope record -q -d 200ms --report r.json -- sh -c 'sleep 2; "
				 "echo end; exit 5'"),
			 5);
	assert_string_equal(fx->out, "end\n");
	report = parse(fx, read_file(fx, "r.json"));
	assert_between(number(report, "session.duration_ns"), 200 * MS, 1900 * MS);
	assert_true(cJSON_IsNull(at(report, "session.exit_code")));
}

TEST(a_delay_skips_the_start)
{
	record(fx, "--delay 1s -- sh -c 'calls tiny 1; sleep 2; spin 200'");
	assert_between(stack_share(fx, "", "*;main;work;*"), 0.8, 1);
	assert_null(find_row(parse(fx, read_file(fx, "r.json")), "processes", "name", "calls"));
	assert_int_equal(run(fx, "opscope record -o late.ops --delay 1m -- sh -c 'exit 4'"), 4);
	assert_contains(fx->err, "within --delay");
}

TEST(attaching_ends_with_the_last_target_and_takes_in_children)
{
	struct child *shell = start(fx, "sh -c 'PAUSE=1 spin 100; allocate peak'"), *recorder;
	const cJSON *report;

	child_await(fx, shell, "ready");
	recorder = start_recording(fx, "-p ' %d,%d\n'", shell->pid, shell->pid);
	child_proceed(shell);
	child_proceed(shell);
	assert_int_equal(child_wait(recorder), 0);
	report = parse(fx, read_file(fx, "r.json"));
	assert_int_equal(cJSON_GetArraySize(at(report, "processes")), 3);
	assert_between(number(row(report, "processes", "name", "spin"), "cpu_ns"), 95 * MS,
		       400 * MS);
	assert_string_equal(text(row(report, "processes", "name", "allocate"), "command"),
			    "allocate peak");
}

TEST(bystanders_are_not_recorded)
{
	const cJSON *report;

	start(fx, "spin 60000");
	report = record(fx, "--heap exact --probe spin:heavy -- sleep 0.3");
	assert_int_equal(cJSON_GetArraySize(at(report, "processes")), 1);
	assert_int_equal(cJSON_GetArraySize(at(report, "ops")), 0);
	assert_null(find_row(report, "cpu.functions", "function", "heavy"));
}

/* Probes are breakpoints in private copies of the code's pages. */
static const char *code_of(struct fixture *fx, pid_t pid)
{
	return fixture_keep(
		fx,
		string_printf("awk '$2 ~ /x/ && $6 ~ /^\\// { sub(\"-\", \" \", $1); print $1 }' "
			      "/proc/%d/maps | "
			      "while read a b; do dd if=/proc/%d/mem bs=4096 skip=$((0x$a / 4096)) "
			      "count=$(((0x$b - 0x$a) / 4096)) status=none; done | cksum",
			      pid, pid));
}

TEST(killing_the_recorder_leaves_a_capture_and_a_clean_target)
{
	struct child *target = start(fx, "env PAUSE=1 spin 300"), *recorder;
	const cJSON *report;

	child_await(fx, target, "ready");
	must(fx, "%s >clean", code_of(fx, target->pid));
	recorder = start_recording(fx, "--heap exact --probe heavy -p %d", target->pid);
	assert_int_not_equal(run(fx, "%s | cmp - clean", code_of(fx, target->pid)), 0);
	child_proceed(target);
	child_await(fx, target, "done");
	eventually(fx, "opscope report -f json | grep '\"name\":\"heavy\".*\"timed_calls\":5,'");
	assert_int_equal(child_stop(recorder, SIGKILL), 137);

	report = parse(fx, must(fx, "opscope report -f json"));
	assert_true(cJSON_IsFalse(at(report, "session.complete")));
	assert_int_equal(number(op(report, "heavy"), "calls"), 5);
	assert_contains(must(fx, "opscope report"), "cut short");
	eventually(fx, "%s | cmp - clean", code_of(fx, target->pid));
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
}

TEST(a_launched_command_survives_a_kill_at_any_moment)
{
	for (int delay_ms = 0; delay_ms < 60; delay_ms += 6) {
		struct child *recorder = start(
			fx,
			"opscope record -q --heap exact -- sh -c 'kill -0 $PPID; (sleep 0.%03d; "
			"kill -9 $PPID) & "
			"exec env env sh -c \"allocate threads && sleep 0.1 && echo finished\"'",
			delay_ms);

		child_await(fx, recorder, "finished");
		assert_int_equal(child_wait(recorder), 137);
	}
}

TEST(job_control_still_stops_a_held_command)
{
	struct child *recorder =
		start_recording(fx, "-- sh -c 'echo pid $$; kill -STOP $$; echo resumed'");
	pid_t pid = (pid_t)strtol(child_await(fx, recorder, "pid "), NULL, 10);

	eventually(fx, "grep 'State:.T' /proc/%d/status", pid);
	kill(pid, SIGCONT);
	child_await(fx, recorder, "resumed");
	assert_int_equal(child_wait(recorder), 0);
}

TEST(a_full_disk_keeps_what_was_written_and_spares_the_command)
{
	assert_int_equal(
		run(fx, "mkdir small; unshare -m sh -c 'mount -t tmpfs -o size=64k none small; "
			"opscope record -o small/x.ops --heap exact -- sh -c \"sleep 1.2; exec "
			"allocate flood 200000\"; "
			"status=$?; cp small/x.ops opscope.ops; exit $status'"),
		125);
	assert_contains(fx->err, "No space left");
	assert_true(cJSON_IsFalse(
		at(parse(fx, must(fx, "opscope report -f json")), "session.complete")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_exit_status_is_the_commands),
		IN_FIXTURE(the_command_inherits_nothing_of_ours),
		IN_FIXTURE(signals_stop_the_recorder_and_not_an_attached_target),
		IN_FIXTURE(a_signal_to_the_recorder_alone_leaves_its_command_running),
		IN_FIXTURE(ctrl_c_reaches_the_command_and_the_report_is_written),
		TIMING_TEST(a_duration_leaves_the_command_to_finish),
		TIMING_TEST(a_delay_skips_the_start),
		TIMING_TEST(attaching_ends_with_the_last_target_and_takes_in_children),
		IN_FIXTURE(bystanders_are_not_recorded),
		IN_FIXTURE(killing_the_recorder_leaves_a_capture_and_a_clean_target),
		IN_FIXTURE(a_launched_command_survives_a_kill_at_any_moment),
		IN_FIXTURE(job_control_still_stops_a_held_command),
		IN_FIXTURE(a_full_disk_keeps_what_was_written_and_spares_the_command),
	};

	return RUN_TESTS(tests);
}
