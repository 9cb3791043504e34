/* The short parts of other projects' test suites give the same verdicts beside `agent -a`. */
#include <signal.h>

#include "support/reports.h"
#include "support/suites.h"

#define SUITES "for suite in cpython glib dbus-in-valgrind go; do " RUN_SUITE "$suite short; done"

TEST(four_suites_beside_an_agent_on_the_whole_host)
{
	struct child *agent;

	must(fx, "busybox ip link set lo up; " SUITES " >alone");
	agent = start(fx, "opscope agent -a -o store --listen 9000 2>log");
	eventually(fx, "grep 'metrics are at' log");
	must(fx, SUITES " >watched");
	assert_int_equal(child_stop(agent, SIGTERM), 0);
	assert_same_verdicts(fx, 400);
	assert_contains(must(fx, "opscope report store -f json"), "test-marshal");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(four_suites_beside_an_agent_on_the_whole_host),
	};

	setenv("TIMEOUT_S", "1500", false);
	return is_in_guest() ? RUN_TESTS(tests) : EXIT_FAILURE;
}
