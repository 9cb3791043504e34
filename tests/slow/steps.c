/* Steps, tokens and the gate, on jobs that take long or need large downloads. */
#include "support/reports.h"

#define PASSES PYTHON ML "passes.py "

#define TABLE_JOB \
	"env OPENBLAS_NUM_THREADS=1 \"$OPSCOPE_CACHE/science/bin/python\" " ML "table_job.py"

TEST(whisper_generates_180_tokens_for_6_utterances)
{
	const cJSON *report = record(fx, "-- " PASSES "transcribe"), *truth = parse(fx, fx->out);

	assert_figure(truth, "steps", 180);
	assert_figure(report, "steps.count", 180);
	assert_figure(report, "tokens.prompt.batches", 6);
	assert_figure(report, "tokens.prompt.tokens", number(truth, "prompt_tokens"));
	assert_figure(report, "tokens.generation.tokens", number(truth, "generation_tokens"));
	assert_between(number(report, "tokens.generation.tokens_per_s") /
			       number(truth, "tokens_per_s"),
		       0.95, 1.05);
}

TEST(a_job_without_steps_is_judged_by_its_work)
{
	const cJSON *diff;
	double before_s, after_s;

	assert_unknown(record(fx, "-- " TABLE_JOB), "steps");
	before_s = strtod(fx->out, NULL);
	must(fx, "mv opscope.ops before.ops");
	assert_unknown(record(fx, "-- " TABLE_JOB " by-row"), "steps");
	after_s = strtod(fx->out, NULL);
	assert_int_equal(run(fx, "opscope diff before.ops opscope.ops --max-regression 20 -f json"),
			 3);
	diff = parse(fx, fx->out);
	assert_text(diff, "basis", "work");
	assert_between((1 + number(diff, "own_change_share")) / (after_s / before_s), 0.75, 1.25);
	assert_contains(must(fx, "opscope diff before.ops opscope.ops | sed -n 1,8p"),
			"(table_job.py:12)");
}

TEST(a_plain_matrix_is_weights_but_recycled_memory_is_not)
{
	assert_figure(record(fx, "-- " PASSES "multiply kept"), "steps.count", 29);
	assert_unknown(record(fx, "-- " PASSES "multiply fresh"), "steps");
}

TEST(a_named_scope_stays_on_whatever_it_costs)
{
	const cJSON *report = record(fx, "--step batch -- " PASSES "train");

	assert_text(report, "steps.status", "exact");
	assert_figure(report, "steps.count", 400);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(whisper_generates_180_tokens_for_6_utterances),
		TIMING_TEST(a_job_without_steps_is_judged_by_its_work),
		TIMING_TEST(a_plain_matrix_is_weights_but_recycled_memory_is_not),
		TIMING_TEST(a_named_scope_stays_on_whatever_it_costs),
	};

	return RUN_TESTS(tests);
}
