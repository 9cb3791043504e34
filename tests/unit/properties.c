/* The fuzz targets, on seeded mutations of real inputs, and inputs past the stated limits. */
#include <fcntl.h>

#include "fuzz/targets.h"
#include "support/fixture.h"

/* Returns how many of the rounds' inputs the target made some sense of. */
static int mutate(const char *path, fuzz_target *target, int rounds, int changes)
{
	scoped(fd) int fd = open(path, O_RDONLY);
	scoped(vec) byte_vec whole = {};
	unsigned short state[] = { 1, 2, 3 };
	int understood = 0;

	assert_true(fd >= 0);
	whole.count = read(fd, vec_reserve(&whole, MIB), MIB);
	assert_true(whole.count && target(whole.items, whole.count));
	for (int round = 0; round < rounds && whole.count; round++) {
		scoped(vec) byte_vec damaged = {};

		vec_append(&damaged, whole.items, whole.count);
		for (int i = 0; i < changes; i++)
			damaged.items[nrand48(state) % damaged.count] =
				nrand48(state) % 2 ? 0xff : nrand48(state);
		damaged.count -= round % 10 ? 0 : nrand48(state) % damaged.count;
		understood += target(damaged.items, damaged.count) != 0;
	}
	return understood;
}

TEST(damaged_elf_files_cost_only_their_names)
{
	must(fx, "strip -g -o small \"$WORKLOADS/annotated\"");
	assert_in_range(mutate("small", fuzz_elf, 2000, 40), 1000, 1999);
}

TEST(damaged_records_render_or_are_refused)
{
	must(fx, "\"$OPSCOPE_TESTS/fuzz/records-of\" "
		 "\"$OPSCOPE_TESTS/fixtures/0.1.0/peak.capture\" >records");
	assert_in_range(mutate("records", fuzz_capture, 200, 2), 50, 200);
}

TEST(any_bytes_can_be_taken_for_code)
{
	must(fx, "printf "
		 "'\\x55\\x48\\x89\\xe5\\x53\\x85\\xff\\x74\\x05\\xe8\\x10\\0\\0\\0\\x48\\x8b\\x07"
		 "\\x5b\\x5d\\xc3' >code");
	assert_in_range(mutate("code", fuzz_code, 20000, 3), 1000, 19999);
}

TEST(what_a_process_says_of_itself_stays_data)
{
	must(fx, "%s",
	     "printf '\\0_ZN2at6native3mm_IfEEvRKNS_6TensorE' >name; printf '\\1 10 20 f\\n18 "
	     "4 g\\n' >map; { printf '\\2'; printf '\\xd8\\1%.0s' {1..301}; } >code");
	for (const char *const *path = (const char *[]){ "name", "map", "code", NULL }; *path;
	     path++)
		assert_true(mutate(*path, fuzz_process, 5000, 4) > 100);
}

TEST(damaged_python_objects_give_a_census_or_none)
{
	must(fx, "%s", "{ printf '\\2'; printf '\\3\\0\\1\\0\\0%.0s' {1..20}; } >changes");
	assert_in_range(mutate("changes", fuzz_objects, 300, 100), 30, 299);
}

TEST(input_past_a_limit_is_refused_at_once_and_in_little_memory)
{
	const char *capped = "[ -n \"$ASAN_OPTIONS\" ] || ulimit -v 400000; opscope";

	assert_int_equal(run(fx,
			     "{ head -c 16 \"$OPSCOPE_TESTS/fixtures/0.1.0/peak.capture\"; printf "
			     "'\\xff\\xff\\xff\\x7f'; } >huge.ops; truncate -s 3G huge.ops; %s "
			     "report huge.ops",
			     capped),
			 1);
	assert_contains(fx->err, "is damaged");
	assert_int_equal(run(fx, "%s sweep --plan huge.ops", capped), 2);
	assert_contains(fx->err, "over 64 MiB");
	assert_int_equal(run(fx,
			     "printf '[%%.0s' {1..100000} >deep.json; %s sweep --plan deep.json",
			     capped),
			 2);
	assert_int_equal(run(fx, "mkdir many; touch many/{0..10000}.ops; %s report many", capped),
			 1);
	assert_contains(fx->err, "at most 10000");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(damaged_elf_files_cost_only_their_names),
		IN_FIXTURE(damaged_records_render_or_are_refused),
		IN_FIXTURE(any_bytes_can_be_taken_for_code),
		IN_FIXTURE(what_a_process_says_of_itself_stays_data),
		IN_FIXTURE(damaged_python_objects_give_a_census_or_none),
		IN_FIXTURE(input_past_a_limit_is_refused_at_once_and_in_little_memory),
	};

	return RUN_TESTS(tests);
}
