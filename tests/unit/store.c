/* What the agent keeps of its directory. */
#include "agent/store.h"

#include "support/fixture.h"

TEST(a_capture_counts_once_however_many_saves_hold_it)
{
	const struct agent_settings settings = { ".", .max_disk_bytes = 3000 };

	must(fx, "truncate -s 1000 1T1.0Z.ops; for n in 1 2 3; do mkdir saved-1T$n.0Z-oom; "
		 "ln 1T1.0Z.ops saved-1T$n.0Z-oom; done");
	assert_int_equal(store_prune(&settings), 1000);
	must(fx, "rm 1T1.0Z.ops");
	assert_int_equal(store_prune(&settings), 1000);
	assert_string_equal(must(fx, "ls -d saved-* | wc -l"), "3\n");

	must(fx, "truncate -s 1000 saved-1T1.0Z-oom/1T0.0Z.ops");
	assert_int_equal(store_prune(&settings), 1000);
	must(fx, "! test -e saved-1T1.0Z-oom");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_capture_counts_once_however_many_saves_hold_it),
	};

	return RUN_TESTS(tests);
}
