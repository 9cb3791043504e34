/* The names that hold Python's memory, against tracemalloc and against resident memory. */
#include "support/holders.h"

#define DEBIAN "/usr/bin/python3"
#define SCRIPT " \"$OPSCOPE_TESTS/workloads/holders.py\" "

/* Returns how many the workload printed. */
static int check_truths(struct fixture *fx, const cJSON *report)
{
	char *lines = (char *)read_file(fx, "truths");
	int count = 0;

	for (char *line; strchr(line = strsep(&lines, "\n"), '='); count++) {
		const char *name = strsep(&line, "=");
		double share = number(holder_named(fx, report, name), "bytes") / strtod(line, NULL);

		if (share < 0.9 || share > 1.1)
			fail_msg("%s has %.2f of what tracemalloc gives it", name, share);
	}
	return count;
}

static void check_kinds(struct fixture *fx, const char *python)
{
	struct child *target = start(fx, "%s" SCRIPT "kinds > >(tee truths)", python);
	const cJSON *report;

	print_message("%s\n", python);
	child_await(fx, target, "ready");
	report = census_of(fx, target);
	assert_int_equal(check_truths(fx, report), 20);
	assert_text(holder_named(fx, report, "a_deque"), "type", "collections.deque");
	assert_text(holder_named(fx, report, "a_deque"), "contents", "bytes");
	assert_figure(holder_named(fx, report, "a_list"), "objects", 10001);
	assert_text(report, "memory.python.by_type.0.type", "bytes");
	assert_null(strstr(read_file(fx, "r.json"), "secret0"));
	assert_no_finding(report, "leak");
	child_proceed(target);
	assert_int_equal(child_wait(target), 0);
}

TEST(each_kind_of_holder_has_what_tracemalloc_gives_it)
{
	check_kinds(fx, DEBIAN);
}

TEST(so_it_has_on_every_other_python)
{
	static const char *const versions[] = { "3.9",	"3.10",	 "3.12", "3.13",
						"3.14", "3.14t", "3.15" };

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		check_kinds(fx, other_python(fx, versions[i]));
}

TEST(and_on_free_threaded_3_15)
{
	check_kinds(fx, other_python(fx, "3.15t"));
}

TEST(a_container_whose_items_move_meanwhile_has_them_all)
{
	struct child *target = start(fx, DEBIAN SCRIPT "moving > >(tee truths)");

	child_await(fx, target, "ready");
	assert_int_equal(check_truths(fx, census_of(fx, target)), 4);
}

TEST(arrays_and_tensors_count_once_whatever_their_views)
{
	check_buffers(fx, PYTHON);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(each_kind_of_holder_has_what_tracemalloc_gives_it),
		IN_FIXTURE(so_it_has_on_every_other_python),
		IN_FIXTURE(and_on_free_threaded_3_15),
		IN_FIXTURE(a_container_whose_items_move_meanwhile_has_them_all),
		IN_FIXTURE(arrays_and_tensors_count_once_whatever_their_views),
	};

	return RUN_TESTS(tests);
}
