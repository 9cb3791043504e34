/* Python's threads, tasks and sub-interpreters, on default and free-threaded builds. */
#include "support/holders.h"

#define SCRIPT " \"$OPSCOPE_TESTS/workloads/interpreters.py\" "
#define DEBIAN "/usr/bin/python3"

static const char *const with_tasks[] = { "3.14", "3.14t", "3.15" };

static int line_of(struct fixture *fx, const char *comment)
{
	return (int)strtol(must(fx, "grep -n '# %s$'" SCRIPT, comment), NULL, 10);
}

static void check_threads(struct fixture *fx, const char *python)
{
	const cJSON *report = record(fx, "--heap off -- %s" SCRIPT "threads", python);

	row(report, "waits.threads", "python_name", "größe-loader");
	row(report, "waits.threads", "python_name", "a name that is longer than the kernel's");
	/* Each thread of a free-threaded build runs a copy of the bytecode. */
	assert_between(number(report, "cpu.python_lines.0.line"), line_of(fx, "spins"),
		       line_of(fx, "spins") + 1);
}

TEST(threads_have_their_python_names_and_lines)
{
	check_threads(fx, DEBIAN);
	check_threads(fx, "unshare --pid --fork " DEBIAN);
	check_threads(fx, other_python(fx, "3.14t"));
}

TEST(samples_have_their_tasks)
{
	for (size_t i = 0; i < ARRAY_SIZE(with_tasks); i++) {
		const cJSON *report = record(fx, "--heap off -- %s" SCRIPT "tasks",
					     other_python(fx, with_tasks[i]));
		double named_ns =
			number(row(report, "asyncio_tasks", "name", "indexer"), "sampled_ns");

		assert_between(named_ns / number(row(report, "asyncio_tasks", "name", "unnamed"),
						 "sampled_ns"),
			       2.3, 3.9);
	}
}

TEST(dump_has_the_waiting_tasks_and_the_names_of_threads)
{
	for (size_t i = 0; i < ARRAY_SIZE(with_tasks); i++) {
		struct child *target =
			start(fx, "%s" SCRIPT "stuck", other_python(fx, with_tasks[i]));
		const cJSON *dump, *task;

		child_await(fx, target, "ready");
		eventually(fx, "opscope dump %d | grep '^1 task of'", target->pid);
		assert_contains(must(fx, "opscope dump %d", target->pid),
				"2 tasks of asyncio waiting");
		dump = parse(fx, must(fx, "opscope dump -f json %d", target->pid));
		row(dump, "threads", "python_name", "watchdog");
		row(dump, "tasks", "name", "Task-1");
		task = row(dump, "tasks", "name", "first");
		assert_length(task, "stack", 3);
		assert_text(task, "stack.0.function", "Event.wait");
		assert_figure(task, "stack.1.line", line_of(fx, "awaits"));
		assert_text(task, "stack.2.function", "handle");
		child_stop(target, SIGKILL);
	}
}

static void check_sub_interpreter(struct fixture *fx, const char *python)
{
	double inner_us;

	print_message("%s\n", python);
	record(fx, "--heap off -- %s" SCRIPT "sub </dev/null", python);
	inner_us = stack_weight(fx, "", "_start;*;sub (interpreters.py:*;in_sub_interpreter (*");
	assert_between(inner_us / stack_weight(fx, "", "_start;*;sub (interpreters.py:*;spin (*"),
		       0.75, 1.33);
}

TEST(a_sub_interpreter_has_its_frames_above_its_callers)
{
	check_sub_interpreter(fx, DEBIAN);
	check_sub_interpreter(fx, other_python(fx, "3.12"));
	check_sub_interpreter(fx, other_python(fx, "3.15"));
}

TEST(a_sub_interpreter_has_its_holders)
{
	struct child *target = start(fx, DEBIAN SCRIPT "sub");

	child_await(fx, target, "ready");
	/* A string of 400 letters takes 449 bytes, in a block of 464. */
	assert_between(number(holder_named(fx, census_of(fx, target), "kept"), "bytes") /
			       (200000 * (464 + 8)),
		       1, 1.01);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(threads_have_their_python_names_and_lines),
		IN_FIXTURE(samples_have_their_tasks),
		IN_FIXTURE(dump_has_the_waiting_tasks_and_the_names_of_threads),
		IN_FIXTURE(a_sub_interpreter_has_its_frames_above_its_callers),
		IN_FIXTURE(a_sub_interpreter_has_its_holders),
	};

	return RUN_TESTS(tests);
}
