/* Steps and tokens of PyTorch's jobs, against what each job counted itself. */
#include "support/reports.h"

#define PASSES PYTHON ML "passes.py "

TEST(twice_the_layers_are_as_many_steps_and_trip_the_gate)
{
	const cJSON *diff;
	double step_s[2];

	for (int i = 0; i < 2; i++) {
		const cJSON *report = record(fx, "-- " PASSES "encode %d", 6 * (i + 1));

		step_s[i] = number(parse(fx, fx->out), "step_s");
		assert_text(report, "steps.source", "weights");
		assert_figure(report, "steps.count", 99);
		assert_unknown(report, "tokens");
		must(fx, "mv opscope.ops %d.ops", i);
	}
	assert_int_equal(run(fx, "opscope diff 0.ops 1.ops --max-regression 20 -f json"), 3);
	diff = parse(fx, fx->out);
	assert_text(diff, "basis", "steps");
	assert_between((1 + number(diff, "own_change_share")) / (step_s[1] / step_s[0]), 0.85,
		       1.15);
	assert_int_equal(run(fx, "opscope diff 0.ops 1.ops --max-regression 20 --whole"), 3);
}

TEST(an_optimizers_steps_outlast_validation_and_the_budget)
{
	const cJSON *report = record(fx, "-- " PASSES "train");

	assert_text(report, "steps.source", "framework");
	assert_text(report, "steps.status", "estimated");
	assert_figure(report, "steps.count", 399);
	assert_unknown(report, "tokens");
	assert_true(number(op(report, "aten::addmm"), "counted_calls") < 2 * 400);
}

TEST(transformers_prompts_are_told_from_its_generation)
{
	const cJSON *report = record(fx, "-- " PASSES "generate"), *truth = parse(fx, fx->out);

	assert_text(report, "steps.source", "framework");
	assert_figure(report, "steps.count", 3 * 40);
	assert_figure(report, "tokens.prompt.tokens", 2 * (7 + 12 + 20));
	assert_figure(report, "tokens.generation.tokens", number(truth, "generation_tokens"));
	assert_between(number(report, "tokens.generation.tokens_per_s") /
			       number(truth, "tokens_per_s"),
		       0.95, 1.05);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(twice_the_layers_are_as_many_steps_and_trip_the_gate),
		TIMING_TEST(an_optimizers_steps_outlast_validation_and_the_budget),
		TIMING_TEST(transformers_prompts_are_told_from_its_generation),
	};

	return RUN_TESTS(tests);
}
