/* opscope.h, NVTX's ranges, and steps. */
#include "support/reports.h"

#define HEADER "-I\"$OPSCOPE_TESTS/../include\" -Wall -Wextra -Werror "

static void check_annotated(struct fixture *fx, const char *program)
{
	const cJSON *report = record(fx, "--report t.pftrace -- %s", program);

	assert_string_equal(fx->out, "evaluated 804\n");
	assert_int_equal(number(op(report, "load"), "calls"), 200);
	assert_string_equal(text(op(report, "load"), "kind"), "scope");
	assert_string_equal(text(op(report, "load"), "status"), "exact");
	assert_between(number(op(report, "load"), "max_ns"), 60 * MS, 120 * MS);
	assert_true(cJSON_IsNull(at(op(report, "load"), "flops")));
	assert_int_equal(number(op(report, "compute"), "flops"), 200 * 2e6);
	assert_int_equal(number(op(report, "compute"), "bytes"), 200 * 500);
	assert_int_equal(number(report, "ops_total.flops"), 200 * 2e6);
	assert_int_equal(number(row(report, "instants", "name", "checkpoint"), "count"), 4);
	assert_between(number(row(report, "counters", "name", "loss"), "last"), -98.5, -98.5);
	assert_between(number(row(report, "counters", "name", "loss"), "max"), 100.5, 100.5);
	assert_int_equal(number(row(report, "memory.custom.by_name", "name", "kept"), "live_bytes"),
			 100 * 100);
	assert_int_equal(
		number(row(report, "memory.custom.by_name", "name", "brief"), "live_bytes"), 0);
	assert_int_equal(stack_total(report, "memory.custom.sites", "main", "allocations"), 200);
	assert_string_equal(must(fx, "%s", program), "evaluated 0\n");
}

TEST(the_header_works_in_c_and_cxx_and_is_idle_without_a_recorder)
{
	check_annotated(fx, "annotated");
	assert_string_equal(
		query_trace(fx, "t.pftrace",
			    "select count(*), min(value) from counter c join counter_track t on "
			    "t.id = c.track_id where t.name = 'loss'"),
		"200|-98.5\n");
	build(fx, "g++ -xc++", "annotated.c", HEADER "-Wno-unused-parameter -o by-gxx");
	check_annotated(fx, "./by-gxx");
	build(fx, "clang", "annotated.c",
	      HEADER "-O0 -static -ffunction-sections -Wl,--gc-sections -o by-clang");
	check_annotated(fx, "./by-clang");
	build(fx, "gcc", "annotated.c", HEADER "-DOPSCOPE_DISABLE -o disabled");
	assert_true(cJSON_IsNull(at(record(fx, "-- ./disabled"), "ops")));
}

TEST(the_semaphore_falls_when_the_recorder_is_killed)
{
	struct child *target = start(fx, "env PAUSE=1 annotated"), *recorder;

	child_await(fx, target, "ready");
	recorder = start_recording(fx, "-p %d", target->pid);
	must(fx, "pgrep -P %d probe-keeper >keeper", recorder->pid);
	child_stop(recorder, SIGKILL);
	eventually(fx, "! grep -s '^State:.[^Z]' /proc/$(cat keeper)/status");
	child_proceed(target);
	child_proceed(target);
	assert_string_equal(child_await(fx, target, "evaluated"), " 0\n");
}

static void check_slowest(const cJSON *steps, const char *cause)
{
	assert_between(number(steps, "p50_ns"), 1.9 * MS, 6 * MS);
	assert_between(number(steps, "max_ns"), 60 * MS, 130 * MS);
	assert_between(number(row(steps, "slowest.causes", "name", cause), "extra_ns") /
			       number(steps, "slowest.extra_ns"),
		       0.6, 1.1);
	assert_non_null(row(steps, "slowest.causes", "kind", "blocked"));
}

TEST(steps_are_named_and_the_slowest_is_explained)
{
	const cJSON *steps;

	assert_unknown(record(fx, "-- annotated"), "steps");
	steps = at(record(fx, "--step-end take_step -- annotated"), "steps");
	assert_int_equal(number(steps, "count"), 199);
	check_slowest(steps, "load");
	steps = at(record(fx, "--step take_step -- annotated"), "steps");
	assert_int_equal(number(steps, "count"), 200);
	assert_string_equal(text(steps, "status"), "exact");
	check_slowest(steps, "load");
	assert_int_equal(number(parse(fx, must(fx, "opscope report -f json --step 'check*'")),
				"steps.count"),
			 3);
	assert_contains(must(fx, "opscope report --step nothing"),
			"--step 'nothing' matches nothing");
}

static void check_ranges(const cJSON *report)
{
	assert_int_equal(number(op(report, "outer"), "calls"), 10);
	assert_int_equal(number(op(report, "inner"), "timed_calls"), 20);
	assert_int_equal(number(op(report, "outer"), "total_ns"),
			 number(op(report, "outer"), "self_ns") +
				 number(op(report, "inner"), "total_ns"));
	assert_string_equal(text(op(report, "outer"), "status"), "exact");
	assert_int_equal(number(op(report, "with attributes"), "timed_calls"), 10);
	assert_int_equal(number(op(report, "in a domain"), "timed_calls"), 10);
}

/* Only a library that NVTX is given learns of registered strings and marks. */
static void check_injected_ranges(const cJSON *report)
{
	check_ranges(report);
	assert_int_equal(number(op(report, "registered"), "timed_calls"), 10);
	assert_int_equal(number(row(report, "instants", "name", "a mark"), "count"), 20);
	assert_int_equal(cJSON_GetArraySize(at(report, "ops")), 5);
}

TEST(nvtx_ranges_are_scopes)
{
	must(fx, "ln -s \"$OPSCOPE_CACHE\"/nvtx/lib/python3*/site-packages/nvidia/nvtx .");
	build(fx, "gcc", "ranges.c",
	      "-Invtx/include nvtx/lib/libnvToolsExt.so.1 -Wl,-rpath,\"$PWD/nvtx/lib\" -o old");
	check_ranges(record(fx, "-- ./old"));
	check_injected_ranges(record(fx, "--nvtx -- ./old"));
	build(fx, "gcc", "ranges.c",
	      "-DNVTX_3 -I\"$(dirname \"$(find \"$OPSCOPE_CACHE/torch\" -type d -path '*/nvidia/*' "
	      "-name nvtx3 | head -1)\")\" -o new");
	check_injected_ranges(record(fx, "--nvtx -- ./new"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(the_header_works_in_c_and_cxx_and_is_idle_without_a_recorder),
		IN_FIXTURE(the_semaphore_falls_when_the_recorder_is_killed),
		TIMING_TEST(steps_are_named_and_the_slowest_is_explained),
		TIMING_TEST(nvtx_ranges_are_scopes),
	};

	return RUN_TESTS(tests);
}
