/* CPU samples, the scheduler's clocks and resident memory, against workloads with known figures. */
#include "support/reports.h"

static double function_ns(const cJSON *report, const char *name, const char *field)
{
	return number(row(report, "cpu.functions", "function", name), field);
}

TEST(samples_split_the_time_as_it_was_spent)
{
	const cJSON *report = record(fx, "-- spin 1200");
	double work_ns = function_ns(report, "work", "total_ns");

	assert_between(work_ns, 1000 * MS, 1500 * MS);
	assert_between(function_ns(report, "heavy", "total_ns") / work_ns, 0.71, 0.79);
	assert_string_equal(text(report, "cpu.functions.0.function"), "heavy");
	assert_string_equal(text(report, "cpu.functions.0.module"), "spin");
	assert_between(whole_stack_share(report), 0.99, 1);
	assert_between(number(report, "quality.sampling_accuracy"), 0.85, 1);
	/* No stack is taken in 0.1 us, and the default budget is 5% of the workload's time. */
	assert_between(number(source(report, "cpu"), "overhead_ns"),
		       100 * number(report, "cpu.samples"), 0.05 * 1200 * MS);
	assert_between(stack_share(fx, "", "_start;__libc_start_main;*;main;work;heavy*"), 0.7,
		       0.8);
}

TEST(the_rate_is_as_asked_or_falls_as_the_run_grows)
{
	assert_int_equal(number(record(fx, "-F 250 -- spin 200"), "cpu.rate_hz"), 250);
	assert_between(number(record(fx, "-- spin 50"), "cpu.samples"), 150, 400);
	assert_between(number(record(fx, "-- spin 1600"), "cpu.rate_hz"), 700, 2000);
}

TEST(kernel_frames_sit_on_the_user_stack)
{
	record(fx, "--heap off -- dd if=/dev/urandom of=/dev/null bs=1M count=100");
	assert_between(stack_share(fx, "", "*;__libc_start_main;*;read;*;vfs_read;*"), 0.8, 1);
}

TEST(thread_times_add_up)
{
	const cJSON *report = record(fx, "-- waits");
	const cJSON *first = row(report, "waits.threads", "name", "first");
	const cJSON *sleeper = row(report, "waits.threads", "name", "sleeper");
	double cpu_ns = strtod(fx->out, NULL);

	/* The thread's own clock leaves out what the hypervisor and interrupts took. */
	assert_between(number(first, "on_cpu_ns"), cpu_ns * 0.98, cpu_ns * 1.5);
	assert_between(number(first, "runqueue_ns"), 120 * MS,
		       number(report, "session.duration_ns") - cpu_ns);
	assert_between(number(first, "blocked_ns"), 0, 50 * MS);
	assert_between(number(sleeper, "blocked_ns"), 280 * MS, 450 * MS);
	assert_between(number(sleeper, "on_cpu_ns"), 1, 50 * MS);
	assert_int_equal(cJSON_GetArraySize(at(report, "waits.threads")), 4);
}

TEST(a_thread_that_sleeps_throughout_is_blocked_throughout)
{
	struct child *target = start(fx, "env PAUSE=1 spin");
	const cJSON *report;

	child_await(fx, target, "ready");
	report = record(fx, "-d 300ms -p %d", target->pid);
	assert_int_equal(number(report, "waits.threads.0.blocked_ns"),
			 number(report, "session.duration_ns"));
	assert_int_equal(number(report, "cpu.samples"), 0);
	assert_true(cJSON_IsNull(at(report, "cpu.rate_hz")));
}

TEST(resident_memory_rises_and_falls)
{
	const cJSON *report = record(fx, "-- waits"), *point;
	const cJSON *timeline = at(report, "memory.resident.timeline");
	bool has_risen = false, has_fallen = false;

	assert_between(number(report, "memory.resident.peak_bytes"), 64 * MIB, 72 * MIB);
	assert_between(number(report, "processes.0.peak_rss_bytes"), 64 * MIB, 72 * MIB);
	assert_between(number(report, "memory.resident.average_bytes"), 4 * MIB, 40 * MIB);
	cJSON_ArrayForEach(point, timeline) {
		has_risen |= number(point, "bytes") >= 64 * MIB;
		has_fallen |=
			has_risen && number(point, "bytes") > 0 && number(point, "bytes") < 8 * MIB;
	}
	assert_true(has_fallen);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(samples_split_the_time_as_it_was_spent),
		TIMING_TEST(the_rate_is_as_asked_or_falls_as_the_run_grows),
		IN_FIXTURE(kernel_frames_sit_on_the_user_stack),
		TIMING_TEST(thread_times_add_up),
		IN_FIXTURE(a_thread_that_sleeps_throughout_is_blocked_throughout),
		TIMING_TEST(resident_memory_rises_and_falls),
	};

	return RUN_TESTS(tests);
}
