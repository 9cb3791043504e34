/* A leak of Python's objects is put down to the name that keeps them, at its true rate. */
#include "support/holders.h"

#define JOB "/usr/bin/python3 \"$OPSCOPE_TESTS/workloads/holders.py\" "

TEST(a_launched_programs_leak_has_its_holder)
{
	const cJSON *report = record(fx, "-- " JOB "leak global");

	check_leaking_holder(report, "__main__.LOG", printed(fx, "rate"));
	report = record(fx, "-- " JOB "leak local");
	check_leaking_holder(report, "__main__.leak.<locals>.history", printed(fx, "rate"));
}

TEST(so_has_one_that_is_attached_to)
{
	struct child *target = start(fx, JOB "leak attribute"), *recorder;
	double rate;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "-p %d", target->pid);
	rate = strtod(child_await(fx, target, "rate="), NULL);
	assert_int_equal(child_wait(recorder), 0);
	check_leaking_holder(parse(fx, read_file(fx, "r.json")), "__main__.service.cache.entries",
			     rate);
}

TEST(a_bounded_cache_is_no_leak_and_costs_no_census)
{
	const cJSON *report = record(fx, "-- " JOB "bounded");

	assert_no_finding(report, "leak");
	assert_unknown(report, "memory.python");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(a_launched_programs_leak_has_its_holder),
		TIMING_TEST(so_has_one_that_is_attached_to),
		IN_FIXTURE(a_bounded_cache_is_no_leak_and_costs_no_census),
	};

	return RUN_TESTS(tests);
}
