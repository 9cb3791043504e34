/* Which of the processes that a capture names the agent's next recorder may follow. */
#include "agent/followed.h"

#include "support/fixture.h"

TEST(only_the_named_their_descendants_and_the_users_own_are_followed)
{
	pid_t named = start(fx, "sleep 60")->pid, other = start(fx, "sleep 60")->pid;
	uid_t stranger = getuid() + 1;
	scoped(vec) id_vec pids = {};

	vec_push(&pids, named);
	assert_true(followed_is_allowed(named, &pids, stranger));
	assert_false(followed_is_allowed(other, &pids, stranger));
	assert_false(followed_is_allowed(getpid(), &pids, stranger));
	/* The user of sudo is never root. */
	assert_int_equal(followed_is_allowed(other, &pids, getuid()), getuid() != 0);
	vec_push(&pids, getpid());
	assert_true(followed_is_allowed(other, &pids, stranger));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(only_the_named_their_descendants_and_the_users_own_are_followed),
	};

	return RUN_TESTS(tests);
}
