/* Operators that the default budget counts only in windows, against a loop's known counts. */
#include "support/reports.h"

/*
 * Each of 1,000 steps makes two additions for each of 256 rows. The budget moves operators to
 * windows in several rounds here, and each round leaves fewer on to scale the windows by.
 */
TEST(counts_hold_through_several_rounds_of_the_budget)
{
	const cJSON *add =
		op(record(fx, "-- " PYTHON "\"$OPSCOPE_TESTS/../examples/train.py\""), "aten::add");

	assert_text(add, "status", "estimated");
	assert_between(number(add, "calls") / (1000 * 256 * 2), 0.85, 1.15);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(counts_hold_through_several_rounds_of_the_budget),
	};

	return RUN_TESTS(tests);
}
