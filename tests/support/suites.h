/* Other projects' test suites, whose verdicts must not depend on whether opscope is watching. */
#pragma once

#include "support/fixture.h"

#define RUN_SUITE "\"$OPSCOPE_TESTS/support/run-suite\" "

/* Fails the test unless the files `alone` and `watched` agree, and so many tests passed in them. */
static inline void assert_same_verdicts(struct fixture *fx, int least_passed)
{
	long passed = strtol(must(fx, "grep -c '^ok ' alone"), NULL, 10);

	print_message("%ld of theirs passed alone\n", passed);
	must(fx, "! grep '^exit status [^0]' alone");
	assert_in_range(passed, least_passed, INT32_MAX);
	must(fx, "diff alone watched");
}
