/* Preemptions, migrations and waits for a CPU, against planted counts and the kernel's own. */
#include "support/reports.h"

static const cJSON *thread(const cJSON *report, const char *name)
{
	return row(report, "waits.threads", "name", name);
}

static double waits_from(const cJSON *holder, double least_ns)
{
	const cJSON *buckets = at(holder, "runqueue_latency"), *bucket;
	double count = 0;

	cJSON_ArrayForEach(bucket, buckets)
		count += number(bucket, "from_ns") >= least_ns ? number(bucket, "count") : 0;
	return count;
}

TEST(migrations_and_preemptions_are_counted)
{
	const cJSON *report = record(fx, "-- scheduled"), *sleeper = thread(report, "sleeper");
	double preemptions = printed(fx, "preemptions");

	assert_int_equal(number(thread(report, "hopper"), "migrations"), printed(fx, "hops"));
	assert_int_equal(number(sleeper, "migrations"), 0);
	/* A sleep that is over before the thread has left its CPU is no switch. */
	assert_between(number(sleeper, "switches") - number(sleeper, "preemptions"), 90, 103);
	/* It may be preempted again between asking and exiting. */
	assert_true(preemptions > 10);
	assert_between(number(thread(report, "yielder"), "preemptions"), preemptions,
		       preemptions + 3);
}

TEST(each_turn_on_a_cpu_has_one_wait_before_it)
{
	const cJSON *report = record(fx, "-- scheduled"), *threads = at(report, "waits.threads");
	const cJSON *one;
	double waits = 0;

	cJSON_ArrayForEach(one, threads) {
		if (number(one, "tid") != number(one, "pid"))
			assert_int_equal(waits_from(one, 0), number(one, "switches") + 1);
		waits += waits_from(one, 0);
	}
	assert_int_equal(waits_from(at(report, "waits.totals"), 0), waits);
}

/* A kernel that leaves some switches unreported does so for about one hop in a thousand. */
TEST(no_turn_is_lost_among_many)
{
	const cJSON *report = record(fx, "-- scheduled hop 20000"),
		    *hopper = thread(report, "hopper");

	assert_int_equal(number(hopper, "migrations"), printed(fx, "hops"));
	assert_int_equal(waits_from(hopper, 0), number(hopper, "switches") + 1);
	assert_string_not_equal(text(source(report, "sched"), "status"), "partial");
}

/* The kernel's account leaves out stolen time, and the last steps of each thread. */
static void assert_cpu_time_is_the_kernels(struct fixture *fx, const char *mode)
{
	const cJSON *report = record(fx, "--heap off -- exiting %s", mode), *process;
	const cJSON *processes = at(report, "processes");
	double cpu_ns = 0;

	cJSON_ArrayForEach(process, processes) {
		if (number(process, "pid") == printed(fx, "child"))
			cpu_ns = number(process, "cpu_ns");
	}
	assert_between(cpu_ns / printed(fx, "cpu_ns"), 0.97, 1.25);
}

TEST(freeing_an_address_space_at_exit_is_cpu_time)
{
	assert_cpu_time_is_the_kernels(fx, "memory");
}

TEST(closing_files_at_exit_is_cpu_time)
{
	assert_cpu_time_is_the_kernels(fx, "files");
}

TEST(short_threads_have_their_exits_counted)
{
	assert_cpu_time_is_the_kernels(fx, "threads");
}

TEST(a_thread_that_execs_keeps_its_time)
{
	assert_cpu_time_is_the_kernels(fx, "exec");
}

TEST(the_timeline_has_a_threads_last_turn)
{
	const cJSON *report = record(fx, "--heap off --report r.pftrace -- exiting work");
	const char *running_ns =
		query_trace(fx, "r.pftrace", "select sum(dur) from slice where name = 'Running'");

	assert_between(strtod(running_ns, NULL) / number(report, "waits.totals.on_cpu_ns"), 0.95,
		       1.001);
}

TEST(an_exit_is_counted_in_a_pid_namespace)
{
	const cJSON *report = parse(
		fx, must(fx, "unshare -pf --mount-proc opscope record -q --heap off -- exiting "
			     "files >out; opscope report -f json"));

	must(fx, "cat out");
	assert_between(number(report, "waits.totals.on_cpu_ns") / printed(fx, "family_ns"), 0.97,
		       1.25);
}

TEST(planted_delays_fall_in_their_bucket)
{
	const cJSON *report = record(fx, "-- scheduled"), *starved = thread(report, "starved");

	if (strstr(fx->out, "no real-time"))
		skip_because("the kernel refuses real-time scheduling here");
	assert_between(waits_from(starved, 1 << 24), 10, 11);
	assert_between(number(starved, "runqueue_ns"), 240 * MS * 0.95, 240 * MS * 1.5);
	assert_between(number(starved, "max_runqueue_ns"), 24 * MS,
		       number(starved, "runqueue_ns") - 9 * 23 * MS);
	assert_between(waits_from(thread(report, "bully"), 1 << 24), 0, 2);
	must(fx, "opscope report --top 20 | grep ' ms .* starved$'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(migrations_and_preemptions_are_counted),
		IN_FIXTURE(each_turn_on_a_cpu_has_one_wait_before_it),
		IN_FIXTURE(no_turn_is_lost_among_many),
		TIMING_TEST(freeing_an_address_space_at_exit_is_cpu_time),
		TIMING_TEST(closing_files_at_exit_is_cpu_time),
		TIMING_TEST(short_threads_have_their_exits_counted),
		TIMING_TEST(a_thread_that_execs_keeps_its_time),
		TIMING_TEST(the_timeline_has_a_threads_last_turn),
		TIMING_TEST(an_exit_is_counted_in_a_pid_namespace),
		TIMING_TEST(planted_delays_fall_in_their_bucket),
	};

	return RUN_TESTS(tests);
}
