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

	assert_between(number(thread(report, "hopper"), "migrations"), printed(fx, "hops") * 0.99,
		       printed(fx, "hops"));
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
		double turns = number(one, "switches") + 1;

		/* A rare turn has no wait counted: see docs/waits.md. */
		if (number(one, "tid") != number(one, "pid"))
			assert_between(waits_from(one, 0), MAX(turns - 2, 1), turns);
		waits += waits_from(one, 0);
	}
	assert_int_equal(waits_from(at(report, "waits.totals"), 0), waits);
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
	assert_contains(must(fx, "opscope report"), "at worst");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(migrations_and_preemptions_are_counted),
		IN_FIXTURE(each_turn_on_a_cpu_has_one_wait_before_it),
		TIMING_TEST(planted_delays_fall_in_their_bucket),
	};

	return RUN_TESTS(tests);
}
