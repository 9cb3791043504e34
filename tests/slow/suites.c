/* Test suites that we did not write give the same verdicts under a default recording as alone. */
#include "support/suites.h"
#include "support/reports.h"

static void compare(struct fixture *fx, const char *suite, int least_passed)
{
	const cJSON *report;

	must(fx, RUN_SUITE "%s >alone", suite);
	report = record(fx, "-- " RUN_SUITE "%s >watched", suite);
	assert_same_verdicts(fx, least_passed);
	assert_true(number(report, "memory.heap.allocations") > 0);
}

TEST(cpythons_signals_subprocesses_ctypes_and_faulthandler)
{
	compare(fx, "cpython", 800);
}

TEST(glibs_spawning_threads_modules_and_allocators)
{
	compare(fx, "glib", 150);
}

TEST(dbuss_messages_under_valgrind)
{
	compare(fx, "dbus-in-valgrind", 20);
}

TEST(gos_signals_execs_and_profiler)
{
	compare(fx, "go", 40);
}

TEST(numpys_linear_algebra_and_mappings)
{
	compare(fx, "numpy", 400);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(cpythons_signals_subprocesses_ctypes_and_faulthandler),
		IN_FIXTURE(glibs_spawning_threads_modules_and_allocators),
		IN_FIXTURE(dbuss_messages_under_valgrind),
		IN_FIXTURE(gos_signals_execs_and_profiler),
		IN_FIXTURE(numpys_linear_algebra_and_mappings),
	};

	setenv("TIMEOUT_S", "900", false);
	return RUN_TESTS(tests);
}
