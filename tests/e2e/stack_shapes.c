/* Stacks that are hard to unwind because of what the program is doing. */
#include "support/reports.h"

static const cJSON *assert_stack(struct fixture *fx, const char *command, const char *stack)
{
	const cJSON *report = record(fx, "--heap off -- %s", command);

	print_message("%s\n", command);
	assert_between(stack_share(fx, "", stack), 0.85, 1);
	return report;
}

TEST(final_calls_signals_the_vdso_and_huge_frames_reach_main)
{
	assert_stack(fx, "stacks noreturn", "_start;*;main;ends_with_call;never_returns;spinner*");
	assert_stack(fx, "stacks signal", "_start;*;main;interrupted;*raise;*;handler;spinner*");
	assert_stack(fx, "stacks vdso", "_start;*;main;read_clock*");
	assert_between(stack_share(fx, "", "_start;*;main;read_clock;*clock_gettime;*"), 0.5, 1);
	assert_stack(fx, "stacks huge", "_start;*;main;huge_frame;spinner*");
}

TEST(a_large_frame_is_crossed_at_an_address_never_seen_before)
{
	const char *stack = "_start;*;main;*call_unrolled;unrolled*";

	assert_stack(fx, "stacks sparse 100", stack);
	assert_stack(fx, "stacks sparse 1000", stack);
	assert_stack(fx, "stacks dense 100", stack);
	assert_stack(fx, "stacks dense 1000", stack);
}

TEST(deep_stacks_are_whole_up_to_the_limit_and_then_counted)
{
	const cJSON *report;

	for (int depth = 100; depth <= 1000; depth += depth == 100 ? 400 : 500) {
		assert_stack(fx, fixture_keep(fx, string_printf("stacks deep %d", depth)),
			     "_start;*;main;recurse;*;spinner*");
		assert_int_equal(
			strtol(must(fx,
				    "opscope report -qf folded --top 1 | grep -o recurse | wc -l"),
			       NULL, 10),
			depth);
	}
	report = assert_stack(fx, "stacks deep 5000", "\\[truncated\\];recurse;*;spinner*");
	assert_between(number(report, "cpu.truncated_stack_samples") /
			       number(report, "cpu.samples"),
		       0.85, 1);
}

TEST(jit_code_is_named_from_its_perf_map)
{
	assert_stack(fx, "stacks jit", "_start;*;main;run_generated;JS:generated code;spinner*");
	must(fx, "cp \"$WORKLOADS/stacks\" .");
	assert_stack(fx, "unshare -pfm sh -c 'mount -t tmpfs none /tmp; ./stacks jit'",
		     "*;run_generated;JS:generated code;*");
	record(fx, "--heap off --delay 500ms -- node --perf-basic-prof --no-turbo-inlining "
		   "\"$OPSCOPE_TESTS/workloads/spin.js\"");
	assert_between(stack_share(fx, "", "_start;*;node::Start;*:?inner *"), 0.6, 1);
}

TEST(nodes_stacks_are_whole_without_a_perf_map)
{
	record(fx,
	       "--heap off --delay 500ms -- node --no-opt \"$OPSCOPE_TESTS/workloads/spin.js\"");
	assert_between(stack_share(fx, "", "_start;*;node::Start;*;Builtins_JSEntry;*"), 0.9, 1);
}

TEST(a_library_that_replaces_another_gets_its_own_names)
{
	record(fx, "-- load-plugin 200 \"$WORKLOADS\"/plugin-{a,b}.so");
	assert_memory_equal(fx->out, strchr(fx->out, '\n') + 1, strcspn(fx->out, "\n"));
	assert_between(stack_share(fx, "", "_start;*;plugin_run;spin_in_a*"), 0.44, 0.55);
	assert_between(stack_share(fx, "", "_start;*;plugin_run;spin_in_b*"), 0.44, 0.55);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(final_calls_signals_the_vdso_and_huge_frames_reach_main),
		IN_FIXTURE(a_large_frame_is_crossed_at_an_address_never_seen_before),
		IN_FIXTURE(deep_stacks_are_whole_up_to_the_limit_and_then_counted),
		IN_FIXTURE(jit_code_is_named_from_its_perf_map),
		IN_FIXTURE(nodes_stacks_are_whole_without_a_perf_map),
		TIMING_TEST(a_library_that_replaces_another_gets_its_own_names),
	};

	return RUN_TESTS(tests);
}
