/* Under the defaults, programs that translate, move, read or patch code run as they do alone. */
#include <signal.h>

#include "support/reports.h"

#define LATER(command) "sh -c 'sleep 0.3; exec " command "'"

static void assert_heap_is_left_out(const cJSON *report, const char *why)
{
	assert_string_not_equal(text(source(report, "heap"), "status"), "exact");
	assert_contains(text(source(report, "heap"), "reason"), why);
}

TEST(valgrind_runs_as_the_command_a_child_and_a_later_exec)
{
	const char *python = "valgrind -q --tool=none /usr/bin/python3 -S -c \"import gc; "
			     "gc.collect(); print(7)\"";

	record(fx, "-- %s", python);
	assert_string_equal(fx->out, "7\n");
	record(fx, "-- sh -c '%s; echo $?'", python);
	assert_string_equal(fx->out, "7\n0\n");
	assert_heap_is_left_out(
		record(fx, "-- " LATER("valgrind -q --tool=callgrind allocate flood 20000")),
		"as Valgrind and QEMU do");
}

TEST(qemu_runs_a_program_that_shares_its_libc)
{
	const cJSON *report = record(fx, "-- qemu-x86_64 \"$WORKLOADS/allocate\" flood 20000");

	assert_heap_is_left_out(report, "as Valgrind and QEMU do");
	assert_true(number(report, "cpu.samples") > 0);
	must(fx, "cp $(command -v qemu-x86_64) renamed");
	record(fx, "--heap exact -- " LATER("./renamed \"$WORKLOADS/allocate\" flood 20000"));
}

TEST(a_program_moves_its_own_text_or_libcs)
{
	static const char *const commands[] = { "remap-text-static own",
						"remap-text-static own 400", "remap-text libc",
						LATER("remap-text libc") };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		assert_heap_is_left_out(record(fx, "-- %s", commands[i]), "anonymous memory");
		assert_string_equal(fx->out, "moved\n");
	}
}

/* mover.so moves libc's code as soon as it is loaded. */
static void build_mover(struct fixture *fx)
{
	build(fx, "gcc", "remap-text.c", "-DAS_LIBRARY -shared -fPIC -fno-plt -O0 -o mover.so");
}

TEST(a_preloaded_library_moves_libcs_text)
{
	build_mover(fx);
	assert_heap_is_left_out(record(fx, "-- env LD_PRELOAD=./mover.so allocate peak"),
				"anonymous memory");
}

/* Each shell is old enough to have probes when its input ends. */
TEST(many_probed_processes_exec_at_once)
{
	build_mover(fx);
	record(fx, "-- sh -c 'sleep 1 | (exec 3<&0; for i in $(seq 16); do "
		   "(read x <&3; LD_PRELOAD=./mover.so exec allocate peak >/dev/null) & all=\"$all "
		   "$!\"; "
		   "done; for each in $all; do wait $each || exit; done)'");
}

#define MOVERS 16

/* Each waits for a line, and then execs. */
static struct child *start_movers(struct fixture *fx)
{
	struct child *target;

	build_mover(fx);
	target = start(
		fx,
		"sh -c 'exec 3<&0; for i in $(seq %d); do (read x <&3; "
		"LD_PRELOAD=./mover.so exec allocate peak >/dev/null) & all=\"$all $!\"; done; "
		"echo ready; set -- $all; wait $1; s=$?; shift; echo first; "
		"for each; do wait $each || s=1; done; exit $s'",
		MOVERS);
	child_await(fx, target, "ready");
	return target;
}

/* Returns when one has ended, and others are still held. */
static void release_movers(struct fixture *fx, struct child *target)
{
	for (int i = 0; i < MOVERS; i++)
		child_proceed(target);
	child_await(fx, target, "first");
}

TEST(the_recording_ends_while_they_are_held)
{
	struct child *target = start_movers(fx),
		     *recorder = start_recording(fx, "-p %d", target->pid);

	release_movers(fx, target);
	kill(recorder->pid, SIGINT);
	assert_int_equal(child_wait(target), 0);
	assert_int_equal(child_wait(recorder), 0);
}

/* The agent's recorder cannot make its next capture, and ends with an error. */
TEST(the_recording_fails_while_they_are_held)
{
	struct child *target = start_movers(fx);
	struct child *agent =
		start(fx, "opscope agent --listen off --heap auto -o a -p %d 2>log", target->pid);

	eventually(fx, "ls a/*.ops");
	must(fx, "mv a gone; touch a");
	release_movers(fx, target);
	kill(agent->pid, SIGUSR1);
	assert_int_equal(child_wait(target), 0);
	eventually(fx, "grep 'Not a directory' log");
}

TEST(a_recorder_on_one_cpu_holds_its_target_too)
{
	const char *alone = must(fx, "git hash-object /usr/lib/x86_64-linux-gnu/libc.so.6");

	build_mover(fx);
	for (int i = 0; i < 3; i++) {
		must(fx,
		     "taskset -c 0 opscope record -q -- env LD_PRELOAD=./mover.so allocate peak");
		assert_string_equal(must(fx, "taskset -c 0 opscope record -q -- "
					     "git hash-object /usr/lib/x86_64-linux-gnu/libc.so.6"),
				    alone);
	}
}

/* The recorder sleeps through the exec, and wakes while the loader waits at a FIFO to preload. */
static const cJSON *record_unheld_exec(struct fixture *fx, const char *preload)
{
	struct child *recorder;

	must(fx, "rm -f gate; mkfifo gate");
	recorder = start(fx,
			 "opscope record -q --report r.json -- sh -c 'echo ready; read x; "
			 "LD_PRELOAD=\"./gate %s\" exec allocate peak 2>/dev/null'",
			 preload);
	child_await(fx, recorder, "ready");
	child_suspend(fx, recorder);
	child_proceed(recorder);
	must(fx, "exec 3>gate; kill -CONT %d", recorder->pid);
	assert_int_equal(child_wait(recorder), 0);
	return parse(fx, read_file(fx, "r.json"));
}

TEST(an_exec_that_was_not_held_is_held_while_it_loads)
{
	const cJSON *report = record_unheld_exec(fx, "");

	assert_int_equal(site_total(report, "hold_three", "allocated_bytes"), 3 * MIB);
	build_mover(fx);
	assert_heap_is_left_out(record_unheld_exec(fx, "./mover.so"), "anonymous memory");
}

TEST(an_ordinary_short_program_keeps_its_heap_by_stack)
{
	static const char *const programs[] = {
		"allocate", "allocate-static", "env nice allocate",
		"sh -c 'sleep 0.2; exec \"$@\"' - allocate-static"
	};

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		const cJSON *report = record(fx, "-- %s peak", programs[i]);

		assert_int_equal(site_total(report, "hold_three", "allocated_bytes"), 3 * MIB);
		assert_int_equal(site_total(report, "hold_two", "allocated_bytes"), 2 * MIB);
		if (i < 3)
			assert_string_equal(text(report, "memory.heap.status"), "exact");
	}
}

TEST(a_library_that_is_mapped_as_data_reads_as_it_is_on_disk)
{
	const char *hash = "git hash-object /usr/lib/x86_64-linux-gnu/libc.so.6";
	const char *alone = must(fx, "%s", hash);

	assert_heap_is_left_out(record(fx, "-- own-code read"), "as data");
	record(fx, "-- %s", hash);
	assert_string_equal(fx->out, alone);
}

TEST(code_that_was_mapped_or_patched_before_an_attach_is_left_alone)
{
	static const char *const cases[][2] = { { "read", "as data" }, { "patch", "patched" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct child *target = start(fx, "env PAUSE=1 own-code %s", cases[i][0]), *recorder;

		child_await(fx, target, "ready");
		recorder = start_recording(fx, "-p %d", target->pid);
		child_proceed(target);
		assert_int_equal(child_wait(target), 0);
		assert_int_equal(child_wait(recorder), 0);
		assert_heap_is_left_out(parse(fx, read_file(fx, "r.json")), cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(valgrind_runs_as_the_command_a_child_and_a_later_exec),
		IN_FIXTURE(qemu_runs_a_program_that_shares_its_libc),
		IN_FIXTURE(a_program_moves_its_own_text_or_libcs),
		IN_FIXTURE(a_preloaded_library_moves_libcs_text),
		IN_FIXTURE(many_probed_processes_exec_at_once),
		IN_FIXTURE(the_recording_ends_while_they_are_held),
		IN_FIXTURE(the_recording_fails_while_they_are_held),
		IN_FIXTURE(a_recorder_on_one_cpu_holds_its_target_too),
		IN_FIXTURE(an_exec_that_was_not_held_is_held_while_it_loads),
		IN_FIXTURE(an_ordinary_short_program_keeps_its_heap_by_stack),
		IN_FIXTURE(a_library_that_is_mapped_as_data_reads_as_it_is_on_disk),
		IN_FIXTURE(code_that_was_mapped_or_patched_before_an_attach_is_left_alone),
	};

	return RUN_TESTS(tests);
}
