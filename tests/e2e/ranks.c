/* Two ranks over gloo, against what they count and time themselves. tests/slow/ranks.c has more. */
#include "support/ranks.h"

/* The ranks are forked, so only their group tells which is which. */
TEST(the_rank_that_preprocesses_is_the_straggler)
{
	const cJSON *report = record(fx, "--heap off -- " PYTHON RANKS_PY "--late 1 --steps 40");
	const cJSON *finding = assert_straggler(report, 1);
	double planted_ns = printed_by(fx, 1, "preprocess_ns");
	double backward_ns = printed_by(fx, 0, "backward_ns");

	assert_first_finding(report, "straggler");
	assert_figure(finding, "pid", printed_by(fx, 1, "pid"));
	for (int rank = 0; rank < 2; rank++) {
		const cJSON *allreduce = collective_of(report, rank, "allreduce");

		assert_text(allreduce, "backend", "gloo");
		assert_figure(allreduce, "calls", printed_by(fx, rank, "allreduces"));
		assert_figure(allreduce, "bytes", printed_by(fx, rank, "bytes"));
	}
	assert_figure(report, "collective_matching.waits.0.late_rank", 1);
	assert_between(number(finding, "max_gain_ns"), 0.9 * planted_ns, 1.5 * planted_ns);
	assert_between(number(collective_of(report, 0, "allreduce"), "total_ns"),
		       0.85 * backward_ns, 1.1 * backward_ns);
	assert_between(number(report, "ranks.1.collective_wait_ns"), 1,
		       number(report, "ranks.0.collective_wait_ns") / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(the_rank_that_preprocesses_is_the_straggler),
	};

	return RUN_TESTS(tests);
}
