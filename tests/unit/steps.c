/* What counts as evidence of steps and of tokens. */
#include "support/synthetic.h"

#define END_MS 5000
#define OPTIMIZER "Optimizer.step#SGD.step"
#define GENERATE "main@/app/a.py:5;_sample@/lib/site-packages/transformers/generation/utils.py:9"
#define WORKER "_worker_loop@/lib/site-packages/torch/utils/data/_utils/worker.py:3"

/* A call of 1 ms. Returns when it ends. */
static double use(struct synth *s, double at_ms, struct synth_node node, uint32_t weights)
{
	node.weights = weights;
	synth_call(s, at_ms, at_ms + 1, &node, 0);
	return at_ms + 1;
}

static void assert_steps(const cJSON *report, const char *source, double count, double mean_ms)
{
	assert_text(report, "steps.source", source);
	assert_figure(report, "steps.count", count);
	assert_figure(report, "steps.mean_ns", mean_ms * MS);
}

TEST(a_pass_is_a_step_however_many_layers_it_has)
{
	for (uint32_t layers = 6; layers <= 12; layers += 6) {
		struct synth *s = synth_begin(fx);
		struct synth_node linear = SYNTH_NODE(s, "aten::linear");
		double at_ms = 0;

		for (uint32_t i = 0; i < 100 * layers; i++)
			at_ms = use(s, at_ms, linear, 1 + i % layers);
		assert_steps(synth_report(s, END_MS), "weights", 99, layers);
	}
}

/* A pass has an input layer, one layer that it applies 4 times, and one of two experts. */
TEST(shared_layers_experts_and_a_warm_up_model_are_no_passes)
{
	struct synth *s = synth_begin(fx);
	struct synth_node linear = SYNTH_NODE(s, "aten::linear");
	double at_ms = 0;

	for (int i = 0; i < 10; i++)
		at_ms = use(s, at_ms, linear, 100);
	for (int pass = 0; pass < 50; pass++) {
		at_ms = use(s, at_ms, linear, 1);
		for (int i = 0; i < 4; i++)
			at_ms = use(s, at_ms, linear, 2);
		at_ms = use(s, at_ms, linear, pass % 5 ? 3 : 4);
	}
	assert_steps(synth_report(s, END_MS), "weights", 49, 6);
}

TEST(weights_that_are_used_once_give_no_steps)
{
	struct synth *s = synth_begin(fx);
	struct synth_node linear = SYNTH_NODE(s, "aten::linear");

	for (uint32_t i = 0; i < 200; i++)
		use(s, i, linear, 1 + i);
	assert_unknown(synth_report(s, END_MS), "steps");
}

/* The budget takes the first operator away in pass 10. The second comes so many times in a pass. */
static const cJSON *report_moved(struct fixture *fx, int second_calls)
{
	struct synth *s = synth_begin(fx);
	struct synth_node first = SYNTH_NODE(s, "aten::embedding"),
			  windowed = SYNTH_NODE(s, "aten::embedding", .scale = 1),
			  second = SYNTH_NODE(s, "aten::linear");

	for (int pass = 0; pass < 100; pass++) {
		if (pass < 10 || pass % 20 == 0)
			use(s, 10 * pass, pass < 10 ? first : windowed, 1);
		for (int i = 0; i < second_calls; i++)
			use(s, 10 * pass + 1 + i, second, 2);
	}
	synth_add(s, 99, RECORD_OP_CAVEAT,
		  .op_caveat = { synth_string(s, first.name), .scale = 1 });
	return synth_report(s, END_MS);
}

TEST(other_weights_carry_on_for_a_moved_operator_only_if_they_kept_its_pace)
{
	const cJSON *report = report_moved(fx, 1);

	assert_steps(report, "weights", 99, 10);
	assert_text(report, "steps.status", "estimated");
	report = report_moved(fx, 3);
	assert_steps(report, "weights", 9, 10);
	assert_text(report, "steps.status", "partial");
}

/* Each optimizer step follows so many passes. */
static void train(struct synth *s, int steps, int passes)
{
	struct synth_node linear = SYNTH_NODE(s, "aten::linear"),
			  optimizer = SYNTH_NODE(s, OPTIMIZER, .kind = OP_SCOPE);
	double at_ms = 10;

	for (int step = 0; step < steps; step++) {
		for (int i = 0; i < passes; i++)
			at_ms = use(s, at_ms, linear, 1);
		at_ms = use(s, at_ms, optimizer, 0);
	}
}

TEST(a_name_comes_before_an_optimizer_and_that_before_weights)
{
	struct synth *s = synth_begin(fx);

	train(s, 30, 4);
	assert_steps(synth_report(s, END_MS), "framework", 29, 5);
	assert_steps(json_of(fx, "report --step aten::linear"), "named", 120, 1);
	assert_unknown(json_of(fx, "report --step-end nothing"), "steps");
	assert_contains(must(fx, "opscope report --step-end nothing"),
			"--step-end 'nothing' matches nothing");
	assert_int_equal(run(fx, "opscope report --step a --step-end b"), 2);
}

TEST(steps_are_the_lowest_ranks_and_never_a_workers)
{
	struct synth *s = synth_begin(fx);

	synth_process(s, 0, 201, "rank1")->identity.rank = 2;
	train(s, 40, 1);
	synth_process(s, 0, 202, "worker")->identity.rank = 1;
	synth_run(s, 0, 10, WORKER);
	train(s, 500, 1);
	synth_process(s, 0, 200, "rank0")->identity.rank = 1;
	train(s, 30, 2);
	assert_steps(synth_report(s, END_MS), "framework", 29, 3);
	assert_steps(json_of(fx, "report --step 'Optimizer*'"), "named", 30, 1);
	assert_steps(json_of(fx, "report --step-end 'Optimizer*'"), "named", 29, 3);
}

/* Three times, two sequences have a prompt of 8 ids for 40 ms, and then 9 passes of 10 ms. */
static const cJSON *report_decoder(struct fixture *fx, const char *stack)
{
	struct synth *s = synth_begin(fx);
	struct synth_node prompt =
		SYNTH_NODE(s, "aten::embedding", .tokens = 16, .flags = NODE_IS_LOOKUP);
	struct synth_node next = SYNTH_NODE(s, "aten::embedding", .tokens = 2,
					    .flags = NODE_IS_LOOKUP | NODE_HAS_ONE_POSITION);

	for (int at_ms = 100; at_ms < 3000; at_ms += 1000) {
		synth_run(s, at_ms, at_ms + 130, stack);
		use(s, at_ms, prompt, 1);
		for (int i = 0; i < 9; i++)
			use(s, at_ms + 40 + 10 * i, next, 1);
	}
	return synth_report(s, END_MS);
}

TEST(a_decoders_passes_are_tokens_only_within_generate)
{
	const cJSON *report = report_decoder(fx, GENERATE);

	assert_steps(report, "framework", 30, 10);
	assert_figure(report, "tokens.prompt.batches", 3);
	assert_figure(report, "tokens.prompt.tokens", 48);
	assert_figure(report, "tokens.prompt.tokens_per_s", 400);
	assert_figure(report, "tokens.generation.tokens", 54);
	assert_figure(report, "tokens.generation.tokens_per_s", 200);
	assert_figure(json_of(fx, "report --step nothing"), "tokens.generation.tokens", 54);
	report = report_decoder(fx, "recommend@/app/a.py:5");
	assert_unknown(report, "tokens");
	assert_text(report, "steps.source", "weights");
}

/* The last of 21 steps spends 3 s in one call, and then has more events than are kept. */
TEST(a_step_whose_first_events_are_gone_is_not_explained_by_the_rest)
{
	struct synth *s = synth_begin(fx);
	struct synth_node load = SYNTH_NODE(s, "aten::copy_"),
			  optimizer = SYNTH_NODE(s, OPTIMIZER, .kind = OP_SCOPE);
	const cJSON *report;

	for (int step = 0; step <= 20; step++)
		use(s, 10 * step, optimizer, 0);
	synth_call(s, 210, 3210, &load, 0);
	for (int i = 0; i < 140000; i++)
		synth_add(s, 3210 + (i + 1) * 0.01, RECORD_COLLECTION,
			  .collection = { s->tid, 0, synth_ns(0.01) });
	use(s, 4700, optimizer, 0);
	report = synth_report(s, END_MS);
	assert_figure(report, "steps.slowest.count", 1);
	assert_length(report, "steps.slowest.causes", 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_pass_is_a_step_however_many_layers_it_has),
		IN_FIXTURE(shared_layers_experts_and_a_warm_up_model_are_no_passes),
		IN_FIXTURE(weights_that_are_used_once_give_no_steps),
		IN_FIXTURE(other_weights_carry_on_for_a_moved_operator_only_if_they_kept_its_pace),
		IN_FIXTURE(a_name_comes_before_an_optimizer_and_that_before_weights),
		IN_FIXTURE(steps_are_the_lowest_ranks_and_never_a_workers),
		IN_FIXTURE(a_decoders_passes_are_tokens_only_within_generate),
		IN_FIXTURE(a_step_whose_first_events_are_gone_is_not_explained_by_the_rest),
	};

	return RUN_TESTS(tests);
}
