/* Stacks through a JVM, which is a long download. */
#include "support/reports.h"

#define ENTRY "clone*;JavaMain;*;JavaCalls::call_helper"
#define JIT ";?jit?"
#define CURRENT_JAVA "\"$OPSCOPE_CACHE\"/java/bin/java"

/* The second run has the interpreter call compiled code, and that call the interpreter. */
TEST(javas_stacks_are_whole_through_its_interpreter)
{
	const char *const ways[] = { "-Xint", "-XX:CompileCommand=exclude,Spin::inner" };

	must(fx, "javac -d . \"$OPSCOPE_TESTS/workloads/Spin.java\"");
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		record(fx, "--heap off --delay 500ms -- java -XX:-UsePerfData %s Spin", ways[i]);
		assert_between(stack_share(fx, "", "clone*;JavaMain;*;JavaCalls::call_helper;*"),
			       0.9, 1);
	}
}

/* Of the stubs that HotSpot generates, these have no epilogue to decode. */
TEST(stubs_that_leave_by_a_jump_lead_to_their_callers)
{
	const char *java = "java -XX:-UsePerfData -XX:-Inline -XX:-UseOnStackReplacement Stubs";
	double in_runtime;

	must(fx, "javac -d . \"$OPSCOPE_TESTS/workloads/Stubs.java\"");
	assert_between(whole_stack_share(record(fx, "--heap off --delay 500ms -- %s", java)), 0.97,
		       1);
	record(fx, "--heap off --delay 500ms -- %s throwing", java);
	in_runtime = stack_weight(fx, "", "*OptoRuntime::rethrow_C*");
	assert_true(in_runtime > 0);
	/* The JVM's entry stub, main, work, and the stub that fail has left for. */
	assert_between(stack_weight(fx, "", ENTRY JIT JIT JIT JIT ";OptoRuntime::rethrow_C*") /
			       in_runtime,
		       0.97, 1);
}

/* Debian 12's JVM frees dropped methods too late for this. */
TEST(a_method_does_not_inherit_the_rules_of_the_one_it_replaced)
{
	double in_method;

	if (run(fx, "test -x " CURRENT_JAVA) != 0)
		skip_because("conda-forge's Java is not installed");
	must(fx, "javac -d . \"$OPSCOPE_TESTS/workloads/Reuse.java\"");
	record(fx, "--heap off -- " CURRENT_JAVA " -XX:-UsePerfData -XX:+UseSerialGC -Xbatch "
		   "-XX:TieredStopAtLevel=1 -XX:-Inline -XX:-UseOnStackReplacement "
		   "'-XX:CompileCommand=compileonly,Reuse$*::applyAsLong' Reuse");
	/* The entry stub, main, run and applyAsLong. Stale rules would lose about half. */
	in_method = stack_weight(fx, "", ENTRY JIT JIT JIT JIT);
	assert_between(in_method / stack_weight(fx, "", "*" JIT), 0.8, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(javas_stacks_are_whole_through_its_interpreter),
		IN_FIXTURE(stubs_that_leave_by_a_jump_lead_to_their_callers),
		IN_FIXTURE(a_method_does_not_inherit_the_rules_of_the_one_it_replaced),
	};

	return RUN_TESTS(tests);
}
