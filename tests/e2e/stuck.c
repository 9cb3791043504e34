/* `opscope dump` against py-spy and the kernel's counts, and hangs against jobs that only rest. */
#include <glob.h>
#include <signal.h>

#include "support/reports.h"

#define WORKLOADS "\"$OPSCOPE_TESTS\"/workloads/"
#define SCRIPT "/usr/bin/python3 " WORKLOADS "stuck.py "
#define PY_SPY "\"$OPSCOPE_CACHE\"/peers/bin/py-spy "
#define ATTACH "--heap off -d 1500ms -p "
#define RANKS 3

static int line_of(struct fixture *fx, const char *file, const char *comment)
{
	return (int)strtol(must(fx, "grep -nE '[#*] %s( \\*/)?$' " WORKLOADS "%s", comment, file),
			   NULL, 10);
}

/* Its threads may take a moment more to reach their waits. */
static void await_rest(struct fixture *fx, struct child *child)
{
	child_await(fx, child, "ready");
	eventually(fx, "sleep 0.1; ! grep -q '^State:.[RD]' /proc/%d/task/*/status", child->pid);
}

static struct child *start_resting(struct fixture *fx, const char *command)
{
	struct child *child = start(fx, "%s", command);

	await_rest(fx, child);
	return child;
}

static const cJSON *dump(struct fixture *fx, pid_t pid)
{
	return parse(fx, must(fx, "opscope dump %d -f json", pid));
}

static const cJSON *thread_with_id(const cJSON *dumped, double tid)
{
	const cJSON *threads = at(dumped, "threads"), *thread;

	cJSON_ArrayForEach(thread, threads) {
		if (number(thread, "tid") == tid)
			return thread;
	}
	fail_msg("the dump has no thread %.0f", tid);
	return NULL;
}

static const char *python_lines(struct fixture *fx, const cJSON *frames, const char *file_key)
{
	char *lines = xstrdup("");
	const cJSON *frame;

	cJSON_ArrayForEach(frame, frames) {
		const char *file = cJSON_GetStringValue(at(frame, file_key)) ?: "";

		if (strstr(file, ".py"))
			lines = reconcat(lines, lines, file, ":",
					 fixture_keep(fx, cJSON_Print(at(frame, "line"))), " ",
					 NULL);
	}
	return fixture_keep(fx, lines);
}

static void assert_as_py_spy(struct fixture *fx, const cJSON *dumped, pid_t pid, int threads)
{
	const cJSON *theirs = parse(fx, must(fx, PY_SPY "dump --json -p %d", pid)), *their;

	assert_int_equal(cJSON_GetArraySize(theirs), threads);
	cJSON_ArrayForEach(their, theirs) {
		const cJSON *our = thread_with_id(dumped, number(their, "os_thread_id"));

		assert_contains(python_lines(fx, at(our, "stack"), "file"), ".py:");
		assert_string_equal(python_lines(fx, at(our, "stack"), "file"),
				    python_lines(fx, at(their, "frames"), "filename"));
		assert_null(find_row(our, "stack", "function", "[incomplete]"));
	}
}

static void check_python(struct fixture *fx, const char *python)
{
	struct child *child = start(fx, "%s " WORKLOADS "stuck.py deadlock", python);
	const cJSON *dumped;

	print_message("%s\n", python);
	await_rest(fx, child);
	dumped = dump(fx, child->pid);
	assert_as_py_spy(fx, dumped, child->pid, 4);
	assert_true(cJSON_IsFalse(at(thread_with_id(dumped, child->pid), "holds_gil")));
	child_stop(child, SIGKILL);

	child = start(fx, "%s " WORKLOADS "stuck.py hog", python);
	await_rest(fx, child);
	assert_true(cJSON_IsTrue(at(dump(fx, child->pid), "threads.0.holds_gil")));
	child_stop(child, SIGKILL);

	child = start(fx, "%s " WORKLOADS "stuck.py busy", python);
	child_await(fx, child, "ready");
	dumped = dump(fx, child->pid);
	assert_length(dumped, "threads", 2);
	/* On a crowded machine it may be read whole while it waits for a CPU. */
	if (strcmp(text(dumped, "threads.0.state"), "running") == 0)
		assert_unknown(dumped, "threads.0.holds_gil");
	assert_figure(row(thread_with_id(dumped, child->pid), "stack", "function", "busy"), "line",
		      line_of(fx, "stuck.py", "spins"));
	child_stop(child, SIGKILL);
}

TEST(each_python_has_the_lines_that_py_spy_gives_and_its_gil)
{
	glob_t found = {};

	check_python(fx, "/usr/bin/python3");
	glob(fixture_keep(fx, concat(getenv("OPSCOPE_CACHE"), "/python-3.{9,1?}/bin/python", NULL)),
	     GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		check_python(fx, found.gl_pathv[i]);
	globfree(&found);
}

/* A thread that is stopped and resumed has two switches more, and its epoll_wait fails. */
TEST(a_thousand_threads_are_read_and_none_is_stopped_or_woken)
{
	struct child *child = start_resting(fx, "deadlock 1000");
	const char *count = fixture_keep(
		fx,
		string_printf("grep -h ctxt_switches /proc/%d/task/*/status | cksum", child->pid));
	const char *before = fixture_keep(fx, xstrdup(must(fx, "%s", count))), *shown;
	const cJSON *dumped = dump(fx, child->pid);

	assert_int_equal(count_rows(dumped, "threads", "state", "blocked"), 1003);
	assert_int_equal(count_rows(dumped, "threads", "reason", "lock"), 3);
	assert_int_equal(stack_total(dumped, "threads", "start_thread", "pid"),
			 1002.0 * child->pid);
	assert_unknown(dumped, "threads.0.holds_gil");
	shown = must(fx, "opscope dump -p %d", child->pid);
	assert_contains(strstr(shown, "save (deadlock.c"), "1000 threads blocked (other)");
	assert_contains(shown, "and 992 more");
	assert_int_equal(waited(record(fx, "--heap off -d 100ms -p %d", child->pid), "watch",
				"other", "count"),
			 1000);
	assert_string_equal(must(fx, "%s", count), before);

	must(fx, "kill -STOP %d; sleep 0.2; kill -CONT %d", child->pid, child->pid);
	assert_int_equal(child_wait(child), 4);
}

TEST(a_running_thread_in_a_child_has_a_whole_stack)
{
	struct child *shell = start(fx, "sh -c 'deadlock spin; true'");
	const cJSON *dumped, *spinner;

	child_await(fx, shell, "ready");
	dumped = dump(fx, shell->pid);
	spinner = row(dumped, "threads", "name", "deadlock");
	kill((pid_t)number(spinner, "pid"), SIGKILL);
	assert_text(thread_with_id(dumped, shell->pid), "reason", "child");
	assert_text(spinner, "stack.0.function", "spin_for_ever");
	assert_contains(text(spinner, "state"), "runn");
	assert_true(cJSON_IsFalse(at(spinner, "may_be_torn")));
	row(spinner, "stack", "function", "_start");
}

TEST(a_wrong_target_is_refused_with_the_remedy)
{
	assert_int_equal(run(fx, "opscope dump"), 2);
	assert_contains(fx->err, "add a PID");
	assert_int_equal(run(fx, "opscope dump python"), 2);
	assert_int_equal(run(fx, "opscope dump $$ --container abc"), 2);
	assert_int_equal(run(fx, "true & wait $!; opscope dump $!"), 1);
	assert_contains(fx->err, "there is no process");
}

static const cJSON *hang_at(struct fixture *fx, const cJSON *report, const char *file,
			    const char *comment)
{
	const cJSON *findings = at(report, "findings"), *finding;
	int line = line_of(fx, file, comment);

	cJSON_ArrayForEach(finding, findings) {
		if (strcmp(text(finding, "type"), "hang") == 0 &&
		    !cJSON_IsNull(at(finding, "frame.line")) &&
		    number(finding, "frame.line") == line &&
		    strstr(text(finding, "frame.file"), file))
			return finding;
	}
	fail_msg("no hang at %s:%d in\n%s", file, line, must(fx, "opscope report"));
	return NULL;
}

TEST(a_deadlock_in_python_is_a_hang_at_each_line_though_a_heartbeat_goes_on)
{
	struct child *child = start_resting(fx, SCRIPT "deadlock");
	const cJSON *report = record(fx, ATTACH "%d", child->pid);

	assert_first_finding(report, "hang");
	assert_figure(hang_at(fx, report, "stuck.py", "saves"), "pid", child->pid);
	hang_at(fx, report, "stuck.py", "logs");
	hang_at(fx, report, "stuck.py", "joins");
	assert_int_equal(count_rows(report, "findings", "type", "hang"), 3);
	assert_int_equal(waited(report, "[unknown]", "lock", "total_ns"), 0);
	assert_int_equal(number(report, "path.parts.0.frame.line"),
			 line_of(fx, "stuck.py", "joins"));
	assert_int_equal(run(fx, "opscope report --fail-on critical"), 3);
	assert_contains(fx->err, "hang");
}

TEST(a_deadlock_in_c_is_a_hang_though_the_command_was_killed)
{
	const cJSON *report;

	assert_int_equal(run(fx, "opscope record -q --report r.json -- timeout 3 deadlock"), 124);
	report = parse(fx, read_file(fx, "r.json"));
	hang_at(fx, report, "deadlock.c", "saves");
	hang_at(fx, report, "deadlock.c", "reports");
}

TEST(a_child_whose_output_nobody_reads_is_a_hang)
{
	struct child *child = start_resting(fx, SCRIPT "full_pipe");
	const cJSON *report = record(fx, ATTACH "%d", child->pid);

	hang_at(fx, report, "stuck.py", "never reads");
	assert_contains(text(report, "findings.0.summary"), "stuck on a pipe");
}

TEST(a_stuck_worker_is_a_hang_and_its_idle_helpers_are_not_named)
{
	struct child *child = start_resting(fx, SCRIPT "pool");
	const cJSON *report = record(fx, ATTACH "%d", child->pid);

	assert_int_not_equal(number(hang_at(fx, report, "stuck.py", "locks again"), "pid"),
			     child->pid);
	assert_figure(hang_at(fx, report, "stuck.py", "maps"), "pid", child->pid);
	assert_int_equal(count_rows(report, "findings", "type", "hang"), 2);
}

TEST(a_rank_that_misses_a_barrier_is_the_odd_one_out_and_a_hang)
{
	struct child *ranks[RANKS];
	const cJSON *report;
	const char *pids;

	for (int i = 0; i < RANKS; i++)
		ranks[i] = start(
			fx, "env RANK=%d GLOO_SOCKET_IFNAME=lo " PYTHON ML "stuck_ranks.py", i);
	for (int i = 0; i < RANKS; i++)
		await_rest(fx, ranks[i]);
	pids = fixture_keep(fx,
			    string_printf("%d,%d,%d", ranks[0]->pid, ranks[1]->pid, ranks[2]->pid));
	assert_contains(must(fx, "opscope dump %s >dump; head -2 dump", pids), "rank 1, ");
	for (int i = 0; i < 2; i++)
		assert_as_py_spy(fx, dump(fx, ranks[i]->pid), ranks[i]->pid, 1);

	report = record(fx, "-d 2s -p %s", pids);
	assert_first_finding(report, "hang");
	assert_figure(hang_at(fx, report, "ml/stuck_ranks.py", "starves"), "rank", 1);
	assert_figure(report, "findings.0.pid", ranks[1]->pid);
	assert_figure(hang_at(fx, report, "ml/stuck_ranks.py", "waits for the others"),
		      "evidence.threads", 2);
}

TEST(a_server_with_no_requests_is_idle)
{
	const char *const commands[] = { "deadlock server", SCRIPT "threaded_server",
					 SCRIPT "event_loop_server", SCRIPT "terminal" };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct child *child = start_resting(fx, commands[i]);
		const cJSON *report = record(fx, ATTACH "%d", child->pid);

		print_message("%s\n", commands[i]);
		assert_length(report, "findings", 0);
		assert_text(report, "path.parts.0.kind", "idle");
		child_stop(child, SIGKILL);
	}
}

/* Its timer wakes it between the copying of its stack and the end, in most recordings. */
TEST(so_is_one_that_is_awake_as_the_recording_ends)
{
	pid_t pid = start_resting(fx, SCRIPT "ticking_server")->pid;

	for (int i = 0; i < 3; i++)
		assert_non_null(find_row(record(fx, "--heap off -d 300ms -p %d", pid), "path.parts",
					 "kind", "idle"));
}

TEST(a_slow_job_and_a_timed_pause_are_no_hangs)
{
	assert_no_finding(record(fx, ATTACH "%d", start_resting(fx, SCRIPT "slow")->pid), "hang");
	assert_no_finding(record(fx, ATTACH "%d", start_resting(fx, SCRIPT "timed_pause")->pid),
			  "hang");
}

TEST(a_wait_from_before_the_recording_has_its_stack_when_it_ends)
{
	struct child *child = start_resting(
		fx, "/usr/bin/python3 -uc 'def prompt(): print(\"ready\"); input()\nprompt()'");
	struct child *recorder = start_recording(fx, "--heap off -p %d", child->pid);
	const cJSON *report;

	child_proceed(child);
	assert_int_equal(child_wait(recorder), 0);
	report = parse(fx, read_file(fx, "r.json"));
	assert_int_equal(waited(report, "prompt", "pipe", "count"), 1);
	assert_int_equal(waited(report, "[unknown]", "pipe", "total_ns"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(each_python_has_the_lines_that_py_spy_gives_and_its_gil),
		IN_FIXTURE(a_thousand_threads_are_read_and_none_is_stopped_or_woken),
		IN_FIXTURE(a_running_thread_in_a_child_has_a_whole_stack),
		IN_FIXTURE(a_wrong_target_is_refused_with_the_remedy),
		IN_FIXTURE(a_deadlock_in_python_is_a_hang_at_each_line_though_a_heartbeat_goes_on),
		IN_FIXTURE(a_deadlock_in_c_is_a_hang_though_the_command_was_killed),
		IN_FIXTURE(a_child_whose_output_nobody_reads_is_a_hang),
		IN_FIXTURE(a_stuck_worker_is_a_hang_and_its_idle_helpers_are_not_named),
		IN_FIXTURE(a_rank_that_misses_a_barrier_is_the_odd_one_out_and_a_hang),
		IN_FIXTURE(a_server_with_no_requests_is_idle),
		IN_FIXTURE(so_is_one_that_is_awake_as_the_recording_ends),
		IN_FIXTURE(a_slow_job_and_a_timed_pause_are_no_hangs),
		IN_FIXTURE(a_wait_from_before_the_recording_has_its_stack_when_it_ends),
	};

	return RUN_TESTS(tests);
}
