/* Functions named by --probe, which are timed as operators are. */
#include "support/reports.h"

TEST(nested_calls_split_their_time)
{
	const cJSON *report =
		record(fx, "--probe 'ops::outer' --probe 'calls:ops::inn*' -- calls nested");
	const cJSON *outer = op(report, "ops::outer"), *inner = op(report, "ops::inner");

	assert_int_equal(number(outer, "calls"), 20);
	assert_int_equal(number(inner, "calls"), 40);
	assert_string_equal(text(outer, "status"), "exact");
	assert_int_equal(number(outer, "total_ns"),
			 number(outer, "self_ns") + number(inner, "total_ns"));
	assert_between(number(inner, "min_ns"), 0.95 * MS, number(inner, "p50_ns"));
	assert_between(number(inner, "p99_ns"), number(inner, "p50_ns"), number(inner, "max_ns"));
	assert_between(number(inner, "min_ns"), 0.95 * MS, 1.9 * MS);
	assert_between(number(outer, "self_ns"), 39 * MS,
		       number(report, "session.duration_ns") - 39 * MS);
	assert_int_equal(number(inner, "mean_ns"), (uint64_t)number(inner, "total_ns") / 40);
}

static void check_escape(struct fixture *fx, const char *mode)
{
	const char *plain = must(fx, "calls %s", mode);
	const cJSON *report =
		record(fx,
		       "--ops exact --heap exact --probe ops::risky --probe ops::guard "
		       "--report t.pftrace -- calls %s",
		       mode);

	assert_string_equal(fx->out, plain);
	assert_int_equal(number(op(report, "ops::risky"), "calls"), 1000);
	assert_int_equal(number(op(report, "ops::risky"), "timed_calls"), 500);
	assert_string_equal(text(op(report, "ops::risky"), "status"), "partial");
	assert_int_equal(number(op(report, "ops::guard"), "timed_calls"), 1000);
	assert_string_equal(query_trace(fx, "t.pftrace",
					"select name, depth, count(*) from slice where category = "
					"'operator' group by 1, 2"),
			    "ops::guard|0|1000\nops::risky|1|500\n");
}

TEST(exceptions_cross_probed_functions_unharmed)
{
	check_escape(fx, "throw");
}

TEST(longjmp_crosses_probed_functions_unharmed)
{
	check_escape(fx, "jump");
}

TEST(samples_inside_probed_functions_reach_main)
{
	assert_int_equal(
		number(op(record(fx, "--probe ops::busy -- calls spin"), "ops::busy"), "calls"),
		10);
	assert_between(stack_share(fx, "", "_start;*;main;ops::busy*"), 0.9, 1);
	/* Here most of the time goes to the traps themselves. */
	assert_between(
		whole_stack_share(record(fx, "--ops exact --probe ops::tiny -- calls tiny 100000")),
		0.99, 1);
	assert_between(stack_share(fx, "", "_start;*;main*"), 0.95, 1);
}

#define PACED "--probe ops::brief --probe ops::slow -- calls paced "

/*
 * A quarter of what probing every call costs on this machine, or the default if that is more. Where
 * a single-step takes 10 us, the default has no room even for the long operator.
 */
static double budget_for_paced_calls(struct fixture *fx)
{
	const cJSON *report = record(fx, "--ops exact " PACED "100");
	double cost_ns = number(source(report, "ops"), "overhead_ns");
	double work_ns = number(report, "waits.totals.on_cpu_ns") - cost_ns;

	return MIN(MAX(25 * cost_ns / MAX(work_ns, 100 * MS), 5), 50);
}

TEST(auto_moves_the_short_to_windows_and_keeps_the_long)
{
	const cJSON *report = record(fx, "--budget %.0f " PACED "1000", budget_for_paced_calls(fx));
	double probed_calls = strtod(fx->out, NULL);

	assert_string_equal(text(op(report, "ops::brief"), "status"), "estimated");
	assert_contains(text(op(report, "ops::brief"), "reason"), "--ops exact");
	assert_between(number(op(report, "ops::brief"), "calls"), 95000, 105000);
	/* A window counts the calls that met its probes, but for those as they go in and come out.
	 */
	assert_between(number(op(report, "ops::brief"), "counted_calls") / probed_calls, 0.6, 1);
	assert_between(probed_calls, 1000, 70000);
	assert_string_equal(text(op(report, "ops::slow"), "status"), "exact");
	assert_int_equal(number(op(report, "ops::slow"), "calls"), 1000);
}

TEST(what_windows_cannot_scale_is_partial)
{
	const cJSON *report = record(fx, "--probe ops::tiny -- calls tiny 20000000");

	assert_string_equal(fx->out, "20000000\n");
	assert_string_equal(text(op(report, "ops::tiny"), "status"), "partial");
	assert_int_equal(number(op(report, "ops::tiny"), "calls"),
			 number(op(report, "ops::tiny"), "counted_calls"));
}

/* Go's stacks move, and its functions begin again once theirs has grown. */
TEST(go_and_rust_survive_probes_on_everything)
{
	const cJSON *report;

	must(fx, "GOCACHE=$PWD/cache go build -o by-go \"$OPSCOPE_TESTS/workloads/calls.go\" && "
		 "rustc -O -o by-rust \"$OPSCOPE_TESTS/workloads/calls.rs\"");
	report = record(fx, "--heap off --probe 'main.*' --probe 'runtime.m*' -- ./by-go");
	assert_string_equal(fx->out, "40004000\n");
	assert_contains(text(source(report, "ops"), "reason"),
			"was not probed: it has no safe instruction");
	assert_null(find_row(report, "ops", "name", "main.descend"));
	assert_true(number(report, "cpu.samples") > 0);
	report = record(fx, "--probe 'calls::*' --probe '*panic*' -- ./by-rust");
	assert_string_equal(fx->out, "50\n");
	assert_int_equal(number(op(report, "calls::risky"), "calls"), 100);
	assert_int_equal(number(op(report, "calls::risky"), "timed_calls"), 50);
}

TEST(a_named_library_is_armed_before_it_is_loaded)
{
	const cJSON *report =
		record(fx, "--probe \"$WORKLOADS/plugin-a.so:spin_in_*\" -- load-plugin 1 "
			   "\"$WORKLOADS\"/plugin-{a,b,a}.so");

	assert_int_equal(cJSON_GetArraySize(at(report, "ops")), 1);
	assert_int_equal(number(op(report, "spin_in_a"), "calls"), 2);
	assert_string_equal(text(op(report, "spin_in_a"), "status"), "exact");
}

TEST(a_child_that_was_armed_late_is_partial)
{
	struct child *recorder =
		start_recording(fx, "--probe heavy -- sh -c 'PAUSE=1 spin 10; true'");
	const cJSON *heavy;

	child_await(fx, recorder, "ready");
	eventually(fx, "opscope report | grep 'spin could run before'");
	child_proceed(recorder);
	child_proceed(recorder);
	assert_int_equal(child_wait(recorder), 0);
	heavy = op(parse(fx, read_file(fx, "r.json")), "heavy");
	assert_int_equal(number(heavy, "calls"), 5);
	assert_string_equal(text(heavy, "status"), "partial");
}

/* Each operator of the made library has its tensors in other places among its parameters. */
TEST(functions_that_find_no_room_for_their_recipe_are_left_out_with_a_caveat)
{
	const cJSON *ops;

	must(fx, "for parameters in $(eval echo $(printf '{l,RKNS_6TensorE}%%.0s' {1..8})"
		 "{l,ll,lll,llll,}RKNS_6TensorE{,RKNS_6TensorE}{,lRKNS_6TensorE}); do "
		 "name=_ZN2at4_ops2op4callE$parameters; "
		 "echo \".globl $name; .type $name, @function; $name: push %%rbx; pop %%rbx; ret; "
		 ".size $name, . - $name\"; done >many.s; "
		 "gcc -shared -Wl,-z,noexecstack many.s -o libtorch_cpu.so");
	ops = source(
		record(fx, "--heap off --ops exact -- env LD_PRELOAD=./libtorch_cpu.so sleep 0.3"),
		"ops");
	assert_string_equal(text(ops, "status"), "partial");
	assert_contains(text(ops, "reason"), "ways to read arguments");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(nested_calls_split_their_time),
		IN_FIXTURE(exceptions_cross_probed_functions_unharmed),
		IN_FIXTURE(longjmp_crosses_probed_functions_unharmed),
		IN_FIXTURE(samples_inside_probed_functions_reach_main),
		IN_FIXTURE(auto_moves_the_short_to_windows_and_keeps_the_long),
		IN_FIXTURE(what_windows_cannot_scale_is_partial),
		IN_FIXTURE(go_and_rust_survive_probes_on_everything),
		IN_FIXTURE(a_named_library_is_armed_before_it_is_loaded),
		IN_FIXTURE(a_child_that_was_armed_late_is_partial),
		IN_FIXTURE(functions_that_find_no_room_for_their_recipe_are_left_out_with_a_caveat),
	};

	return RUN_TESTS(tests);
}
