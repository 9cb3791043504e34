/* Stacks through a JVM, which is a long download. */
#include "support/reports.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(javas_stacks_are_whole_through_its_interpreter),
	};

	return RUN_TESTS(tests);
}
