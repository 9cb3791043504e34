/* Processes that hide their files, live briefly, or share an id. */
#include "support/reports.h"

#define SPIN "_start;*;main;work;heavy*"

static const cJSON *attach_and_run(struct fixture *fx, struct child *target, int pauses)
{
	struct child *recorder = start_recording(fx, "-p %d", target->pid);

	while (pauses--)
		child_proceed(target);
	assert_int_equal(child_wait(recorder), 0);
	assert_int_equal(child_wait(target), 0);
	return parse(fx, read_file(fx, "r.json"));
}

TEST(names_come_from_the_file_that_is_mapped)
{
	struct child *target;

	must(fx, "cp \"$WORKLOADS/spin\" program; cp \"$WORKLOADS/calls\" other");
	target = start(fx, "env PAUSE=1 ./program");
	child_await(fx, target, "ready");
	must(fx, "mv other program");
	assert_string_equal(text(attach_and_run(fx, target, 2), "cpu.functions.0.module"),
			    "program");
	assert_between(stack_share(fx, "", SPIN), 0.65, 0.8);
}

#define IN_NAMESPACES                                                                          \
	"unshare -pfm --mount-proc sh -c 'mount -t tmpfs none hidden; cp \"$WORKLOADS/spin\" " \
	"hidden/program; "

TEST(namespaces_look_the_same_from_outside_and_inside)
{
	const cJSON *report;
	struct child *target;

	must(fx, "mkdir hidden; cp \"$WORKLOADS/calls\" hidden/program");
	target = start(fx, IN_NAMESPACES "PAUSE=1 exec hidden/program'");
	child_await(fx, target, "ready");
	must(fx, "pgrep -P %d >pid", target->pid);
	report = attach_and_run(fx, target, 2);
	assert_int_equal(number(report, "processes.0.pid"), strtol(read_file(fx, "pid"), NULL, 10));
	assert_between(stack_share(fx, "", SPIN), 0.65, 0.8);

	must(fx, IN_NAMESPACES "opscope record -q --report r.json --probe heavy -- sh -c \"echo "
			       "\\$\\$; exec hidden/program\"'");
	report = parse(fx, read_file(fx, "r.json"));
	assert_int_equal(number(report, "processes.0.pid"), strtol(fx->out, NULL, 10));
	assert_int_equal(number(report, "waits.threads.0.tid"), strtol(fx->out, NULL, 10));
	assert_int_equal(number(op(report, "heavy"), "calls"), 5);
	assert_between(stack_share(fx, "", SPIN), 0.65, 0.8);
}

TEST(a_link_in_a_target_does_not_lead_out_of_its_root)
{
	build(fx, "gcc -g -static", "spin.c", "-o spin");
	must(fx, "mkdir root; objcopy --only-keep-debug spin spin.debug; objcopy -S "
		 "--add-gnu-debuglink=spin.debug spin root/spin; "
		 "ln -s $PWD/spin.debug root/spin.debug; mkdir root/.debug; mkfifo "
		 "root/.debug/spin.debug");
	assert_null(
		find_row(record(fx, "-- chroot root /spin"), "cpu.functions", "function", "heavy"));
	must(fx, "cp --remove-destination spin.debug root/spin.debug");
	row(record(fx, "-- chroot root /spin"), "cpu.functions", "function", "heavy");
}

TEST(short_lived_processes_are_named)
{
	const cJSON *report = record(fx, "-- sh -c 'for i in $(seq 200); do spin 20; done'");

	assert_int_equal(cJSON_GetArraySize(at(report, "processes")), 202);
	assert_between(stack_share(fx, "", "_start;*;main;work;*"), 0.8, 1);
	assert_between(whole_stack_share(report), 0.99, 1);
}

TEST(a_fork_that_never_execs_has_its_parents_names)
{
	assert_int_equal(cJSON_GetArraySize(at(record(fx, "-- stacks fork"), "processes")), 2);
	assert_between(stack_share(fx, "", "_start;*;main;forker;never_returns;spinner*"), 0.9, 1);
}

TEST(a_worker_outlives_the_main_thread)
{
	for (int is_late = 0; is_late < 2; is_late++) {
		struct child *target = start(fx, "env PAUSE=1 stacks orphan");

		child_await(fx, target, "ready");
		if (is_late) {
			child_proceed(target);
			eventually(fx, "grep 'State:.Z' /proc/%d/status", target->pid);
		}
		assert_between(whole_stack_share(attach_and_run(fx, target, 2 - is_late)), 0.99, 1);
		assert_between(stack_share(fx, "", "*;worker;spinner*"), 0.9, 1);
	}
}

TEST(a_reused_pid_is_a_new_process)
{
	const cJSON *report, *first, *second;

	must(fx, "unshare -pfm --mount-proc opscope record -q --report r.json -- reuse-pid 500 "
		 "'exec spin 300' 'exec sleep 0.3'");
	report = parse(fx, read_file(fx, "r.json"));
	first = row(report, "waits.threads", "name", "spin");
	second = row(report, "waits.threads", "name", "sleep");
	assert_int_equal(number(row(report, "processes", "name", "spin"), "pid"), 500);
	assert_int_equal(number(row(report, "processes", "name", "sleep"), "pid"), 500);
	assert_between(number(first, "blocked_ns"), 0, 200 * MS);
	assert_between(number(second, "on_cpu_ns"), 0, 200 * MS);
	assert_between(number(second, "blocked_ns"), 280 * MS, 550 * MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(names_come_from_the_file_that_is_mapped),
		TIMING_TEST(namespaces_look_the_same_from_outside_and_inside),
		IN_FIXTURE(a_link_in_a_target_does_not_lead_out_of_its_root),
		IN_FIXTURE(short_lived_processes_are_named),
		IN_FIXTURE(a_fork_that_never_execs_has_its_parents_names),
		IN_FIXTURE(a_worker_outlives_the_main_thread),
		TIMING_TEST(a_reused_pid_is_a_new_process),
	};

	return RUN_TESTS(tests);
}
