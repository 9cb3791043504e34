/* The last resort after SIGTERM, which takes 15 s to come. */
#include "base/signals.h"

#include <signal.h>
#include <sys/wait.h>

#include "support/fixture.h"

#define WORK_NS (17 * NS_PER_S)

/* It takes SIGTERM, and then either hangs, or works for longer than the limit and exits. */
static pid_t start_stopping(bool hangs)
{
	pid_t child = fork();
	struct signals *signals;

	if (child != 0)
		return child;
	signals_take(&signals, NULL, &(struct error){});
	kill(getpid(), SIGTERM);
	if (hangs)
		sleep(60);
	for (uint64_t end_ns = now_ns() + WORK_NS; now_ns() < end_ns;)
		usleep(100000);
	_exit(EXIT_SUCCESS);
}

TEST(a_stop_that_hangs_is_ended_and_one_that_is_only_slow_is_not)
{
	pid_t hung = start_stopping(true), slow = start_stopping(false);
	int status;

	waitpid(hung, &status, 0);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
	waitpid(slow, &status, 0);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_stop_that_hangs_is_ended_and_one_that_is_only_slow_is_not),
	};

	return RUN_TESTS(tests);
}
