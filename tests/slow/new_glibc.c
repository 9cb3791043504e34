/* The heap of Debian unstable's glibc, which is 2.43 or later: no fast bins, and other sizes. */
#include "support/reports.h"

#define LIBRARIES "\"$OPSCOPE_CACHE/glibc/usr/lib/x86_64-linux-gnu\""
#define SHARED "-Wl,-rpath," LIBRARIES ",--dynamic-linker=" LIBRARIES "/ld-linux-x86-64.so.2 "

static double fragmentation(struct fixture *fx, const char *command)
{
	const cJSON *found = at(record(fx, "-- %s", command), "memory.fragmentation");

	assert_string_equal(text(found, "method"), "glibc_chunks");
	return number(found, "ratio");
}

/* Nine tenths of 48 MiB are free. Beside 48 MiB of large blocks, that is 45% of the heap. */
TEST(the_main_arena_a_threads_arena_and_large_blocks_are_walked)
{
	build(fx, "gcc", "memory.c", "-fno-builtin " SHARED "-o new");
	assert_between(fragmentation(fx, "./new fragment"), 0.88, 0.92);
	assert_between(fragmentation(fx, "./new threaded"), 0.88, 0.92);
	assert_between(fragmentation(fx, "env LARGE_MIB=48 ./new fragment"), 0.43, 0.47);
	assert_between(fragmentation(fx, "env LARGE_MIB=48 memory fragment"), 0.43, 0.47);
}

TEST(a_static_program_is_known_to_have_glibc)
{
	build(fx, "gcc", "memory.c", "-fno-builtin -static -B" LIBRARIES " -L" LIBRARIES " -o new");
	assert_int_equal(run(fx, "nm new | grep -e malloc_consolidate -e gnu_get_libc_version"), 1);
	assert_int_equal(
		site_total(record(fx, "--heap exact -- ./new churn"), "churn", "allocations"),
		20001);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_main_arena_a_threads_arena_and_large_blocks_are_walked),
		IN_FIXTURE(a_static_program_is_known_to_have_glibc),
	};

	return RUN_TESTS(tests);
}
