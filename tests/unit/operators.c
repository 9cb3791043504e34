/* Operators' times and work, the scaling of those that were counted in windows, steps and tokens.
 */
#include "support/synthetic.h"

#define END_MS 1000
#define WINDOWS 1 /* the id of their scale */
#define BUCKET_ERROR 0.032

TEST(nested_work_counts_once)
{
	struct synth *s = synth_begin(fx);
	struct synth_node linear = SYNTH_NODE(s, "linear", .work = WORK_DELEGATES);
	struct synth_node addmm =
		SYNTH_NODE(s, "addmm", &linear, .work = WORK_FORMULA, .flops = 8000, .bytes = 100);
	struct synth_node inner =
		SYNTH_NODE(s, "mm", &addmm, .work = WORK_FORMULA, .flops = 7000, .bytes = 90);
	const cJSON *report;

	synth_calls(s, END_MS, &linear, 10, 5, 4);
	synth_calls(s, END_MS, &addmm, 10, 4, 3);
	synth_calls(s, END_MS, &inner, 10, 3, 0);
	report = synth_report(s, END_MS);
	assert_figure(op(report, "linear"), "flops", 80000);
	assert_figure(op(report, "addmm"), "flops", 80000);
	assert_figure(op(report, "mm"), "flops", 70000);
	assert_figure(report, "ops_total.flops", 80000);
	assert_figure(report, "ops_total.self_ns", 50 * MS);
	assert_figure(report, "ops_total.with_formula_ns", 40 * MS);
}

TEST(a_recursive_operator_counts_once_in_its_total)
{
	struct synth *s = synth_begin(fx);
	struct synth_node outer = SYNTH_NODE(s, "sum"), inner = SYNTH_NODE(s, "sum", &outer);
	const cJSON *sum;

	synth_calls(s, END_MS, &outer, 10, 5, 3);
	synth_calls(s, END_MS, &inner, 10, 3, 0);
	sum = op(synth_report(s, END_MS), "sum");
	assert_figure(sum, "calls", 20);
	assert_figure(sum, "total_ns", 50 * MS);
	assert_figure(sum, "self_ns", 50 * MS);
	assert_unknown(sum, "flops");
}

/*
 * The truth: `layer` is called 100 times for 5 ms. Each call spends 2 ms by itself, and calls `add`
 * three times for 1 ms. The probes on `add` are on only in windows, which hold window_calls of
 * `layer`. Between them, the time of `add` is counted as the own time of `layer`.
 */
static struct synth *begin_windows(struct fixture *fx, uint64_t window_calls)
{
	struct synth *s = synth_begin(fx);
	struct synth_node within =
		SYNTH_NODE(s, "layer", .work = WORK_DELEGATES, .flags = NODE_IS_IN_WINDOW);
	struct synth_node between =
		SYNTH_NODE(s, "layer", .work = WORK_DELEGATES, .flags = NODE_IS_BETWEEN_WINDOWS);
	struct synth_node add =
		SYNTH_NODE(s, "add", &within, .work = WORK_FORMULA, .flops = 1000, .bytes = 64,
			   .flags = NODE_IS_IN_WINDOW, .scale = WINDOWS);

	synth_calls(s, END_MS, &within, window_calls, 5, 3);
	synth_calls(s, END_MS, &add, 3 * window_calls, 1, 0);
	synth_calls(s, END_MS, &between, 100 - window_calls, 5, 0);
	return s;
}

/* With 20 calls in windows the caller's own time is measured there, and with 4 it is subtracted. */
TEST(windows_are_scaled_to_the_whole_run)
{
	for (uint64_t window_calls = 4; window_calls <= 20; window_calls += 16) {
		struct synth *s = begin_windows(fx, window_calls);
		const cJSON *report, *add, *layer;

		synth_add(s, END_MS, RECORD_OP_SCALE, .scale = { WINDOWS, 100, window_calls });
		report = synth_report(s, END_MS);
		add = op(report, "add");
		assert_text(add, "status", "estimated");
		assert_figure(add, "counted_calls", 3.0 * (double)window_calls);
		assert_figure(add, "calls", 300);
		assert_figure(add, "total_ns", 300 * MS);
		assert_figure(add, "mean_ns", MS);
		assert_figure(add, "flops", 300000);
		layer = op(report, "layer");
		assert_text(layer, "status", "exact");
		assert_figure(layer, "calls", 100);
		assert_figure(layer, "total_ns", 500 * MS);
		assert_text(layer, "derived_status", "estimated");
		assert_figure(layer, "self_ns", 200 * MS);
		assert_figure(layer, "flops", 300000);
		assert_figure(report, "ops_total.self_ns", 500 * MS);
		assert_figure(report, "ops_total.flops", 300000);
	}
}

/*
 * `layer` has 100 calls of 2 ms and 100 of 20 ms, with half of each in `add`. Windows hold a fifth
 * of both. It may also have one call of 9 s, which has no callee and falls in no window.
 */
TEST(a_callers_self_time_holds_for_calls_of_unequal_length)
{
	for (uint64_t has_rare_call = 0; has_rare_call <= 1; has_rare_call++) {
		struct synth *s = synth_begin(fx);
		struct synth_node rare = SYNTH_NODE(s, "layer", .flags = NODE_IS_BETWEEN_WINDOWS);
		const cJSON *layer;

		for (int half_ms = 1; half_ms <= 10; half_ms *= 10) {
			struct synth_node within =
				SYNTH_NODE(s, "layer", .flags = NODE_IS_IN_WINDOW);
			struct synth_node between =
				SYNTH_NODE(s, "layer", .flags = NODE_IS_BETWEEN_WINDOWS);
			struct synth_node add = SYNTH_NODE(
				s, "add", &within, .flags = NODE_IS_IN_WINDOW, .scale = WINDOWS);

			synth_calls(s, END_MS, &within, 20, 2 * half_ms, half_ms);
			synth_calls(s, END_MS, &add, 20, half_ms, 0);
			synth_calls(s, END_MS, &between, 80, 2 * half_ms, 0);
		}
		synth_calls(s, END_MS, &rare, has_rare_call, 9000, 0);
		synth_add(s, END_MS, RECORD_OP_SCALE, .scale = { WINDOWS, 100, 20 });
		layer = op(synth_report(s, END_MS), "layer");
		if (has_rare_call)
			assert_between(number(layer, "self_ns"), 9000 * MS, 10100 * MS);
		else
			assert_figure(layer, "self_ns", 1100 * MS);
	}
}

/* The thread waited half as long as it ran, so a call that was timed at 1 ms took 1.5. */
TEST(windowed_calls_get_their_share_of_waits_for_a_cpu)
{
	struct synth *s = synth_begin(fx);
	struct synth_node within =
		SYNTH_NODE(s, "add", .flags = NODE_IS_IN_WINDOW, .scale = WINDOWS);
	const cJSON *add;

	synth_calls(s, END_MS, &within, 10, 1, 0);
	synth_add(s, END_MS, RECORD_OP_SCALE,
		  .scale = { WINDOWS, 500, 100, .waited_ns = 300, .active_ns = 600 });
	add = op(synth_report(s, END_MS), "add");
	assert_figure(add, "calls", 50);
	assert_figure(add, "total_ns", 75 * MS);
	assert_figure(add, "self_ns", 75 * MS);
	assert_figure(add, "mean_ns", MS);
}

TEST(windows_that_saw_too_little_are_partial_and_not_scaled)
{
	struct synth *s = begin_windows(fx, 4);
	const cJSON *report;

	synth_add(s, END_MS, RECORD_OP_SCALE, .scale = { WINDOWS });
	report = synth_report(s, END_MS);
	assert_text(op(report, "add"), "status", "partial");
	assert_figure(op(report, "add"), "calls", 12);
	assert_unknown(op(report, "layer"), "flops");
	assert_text(report, "ops_total.status", "partial");
}

/* 50 calls before the probes came off, and 10 in windows that hold a fifth of the rest. */
TEST(only_the_calls_in_windows_are_scaled)
{
	struct synth *s = synth_begin(fx);
	struct synth_node before = SYNTH_NODE(s, "add");
	struct synth_node within =
		SYNTH_NODE(s, "add", .flags = NODE_IS_IN_WINDOW, .scale = WINDOWS);
	const cJSON *add;

	synth_calls(s, 500, &before, 50, 1, 0);
	synth_calls(s, END_MS, &within, 8, 1, 0);
	/* The end of a window hides the return of two more, which are taken to be as long. */
	synth_add(s, END_MS, RECORD_NODE_TOTALS, .node_totals = { within.id, .calls = 2 });
	synth_add(s, END_MS, RECORD_OP_SCALE, .scale = { WINDOWS, 500, 100 });
	add = op(synth_report(s, END_MS), "add");
	assert_figure(add, "calls", 100);
	assert_figure(add, "timed_calls", 58);
	assert_figure(add, "total_ns", 100 * MS);
}

/*
 * 100 steps, each of `embed` for 1 ms, four of `layer` for 2 ms, and `head` for 1 ms. In the 71st,
 * `head` takes 30 ms longer, and then the thread waits 20 ms.
 */
static struct synth *begin_steps(struct fixture *fx, bool has_scopes)
{
	struct synth *s = synth_begin(fx);
	struct synth_node scope = SYNTH_NODE(s, "step", .kind = OP_SCOPE);
	const struct synth_node *parent = has_scopes ? &scope : NULL;
	struct synth_node embed = SYNTH_NODE(s, "embed", parent),
			  layer = SYNTH_NODE(s, "layer", parent),
			  head = SYNTH_NODE(s, "head", parent);
	double at_ms = 10;

	for (int i = 0; i < 100; i++) {
		double busy_ms = i == 70 ? 40 : 10, step_ms = i == 70 ? 60 : 10;

		synth_call(s, at_ms, at_ms + 1, &embed, 0);
		for (int from_ms = 1; from_ms < 9; from_ms += 2)
			synth_call(s, at_ms + from_ms, at_ms + from_ms + 2, &layer, 0);
		synth_call(s, at_ms + 9, at_ms + busy_ms, &head, 0);
		if (step_ms > busy_ms)
			synth_block(s, at_ms + busy_ms, at_ms + step_ms, WAIT_DISK, "main;save");
		if (has_scopes)
			synth_call(s, at_ms, at_ms + step_ms, &scope, busy_ms);
		at_ms += step_ms;
	}
	return s;
}

static void assert_steps(const cJSON *steps, double count)
{
	assert_figure(steps, "count", count);
	assert_figure(steps, "min_ns", 10 * MS);
	assert_figure(steps, "mean_ns", (10 + 50 / count) * MS);
	assert_between(number(steps, "p50_ns"), 10 * MS, 10 * MS * (1 + BUCKET_ERROR));
	assert_between(number(steps, "p90_ns"), 10 * MS, 10 * MS * (1 + BUCKET_ERROR));
	assert_figure(steps, "max_ns", 60 * MS);
	assert_figure(steps, "slowest.count", 1);
	assert_figure(steps, "slowest.extra_ns", 50 * MS);
	assert_length(steps, "slowest.causes", 2);
	assert_text(steps, "slowest.causes.0.name", "head");
	assert_figure(steps, "slowest.causes.0.extra_ns", 30 * MS);
	assert_figure(row(steps, "slowest.causes", "kind", "blocked"), "extra_ns", 20 * MS);
}

TEST(named_steps_are_exact_and_the_slowest_is_explained)
{
	const cJSON *steps;

	synth_save(begin_steps(fx, true), 2000, "opscope.ops");
	steps = at(json_of(fx, "report --step 'st*'"), "steps");
	assert_text(steps, "status", "exact");
	assert_text(steps, "marker", "step");
	assert_figure(steps, "count", 100);
	assert_figure(steps, "mean_ns", 10.5 * MS);
	assert_between(number(steps, "p99_ns"), 10 * MS, 10 * MS * (1 + BUCKET_ERROR));
	assert_figure(steps, "max_ns", 60 * MS);
	assert_figure(row(steps, "slowest.causes", "name", "head"), "extra_ns", 30 * MS);
}

/* A step runs from the end of one call of its marker to the end of the next, so 100 calls make 99.
 */
TEST(a_call_that_repeats_marks_steps_only_if_it_is_named)
{
	const cJSON *steps;

	assert_unknown(synth_report(begin_steps(fx, false), 2000), "steps");
	steps = at(json_of(fx, "report --step-end embed"), "steps");
	assert_text(steps, "status", "exact");
	assert_text(steps, "source", "named");
	assert_text(steps, "marker", "embed");
	assert_steps(steps, 99);
}

TEST(steps_are_partial_if_calls_were_lost)
{
	struct synth *s = begin_steps(fx, true);

	synth_property(s, PROPERTY_CONFIG, "step", "step");
	synth_cost(s, 2000, "ops", 0, 1);
	assert_text(synth_report(s, 2000), "steps.status", "partial");
}

/* A prompt of two pieces of 4 tokens, which takes 100 ms, from a thread with the id 100. */
static void save_prompt(struct fixture *fx, double start_ms, const char *path)
{
	struct synth *s = synth_begin(fx);
	struct synth_node batch = SYNTH_NODE(s, "llama_decode", .kind = OP_FUNCTION);
	struct synth_node piece = SYNTH_NODE(s, "ggml_graph_compute", &batch, OP_FUNCTION,
					     .tokens = 4, .flags = NODE_IS_PIECE);

	s->host = path;
	s->start_ms = start_ms;
	synth_call(s, 100, 150, &piece, 0);
	synth_call(s, 150, 200, &piece, 0);
	synth_call(s, 100, 200, &batch, 100);
	synth_save(s, END_MS, path);
}

TEST(the_batches_of_two_hosts_stay_apart_though_their_threads_have_one_id)
{
	const cJSON *prompt;

	save_prompt(fx, 0, "a.ops");
	save_prompt(fx, 10, "b.ops");
	prompt = at(json_of(fx, "report a.ops b.ops"), "tokens.prompt");
	assert_figure(prompt, "batches", 2);
	assert_figure(prompt, "tokens", 16);
	assert_figure(prompt, "tokens_per_s", 80);
}

TEST(calls_whose_histogram_found_no_room_have_a_mean_and_no_percentiles)
{
	struct synth *s = synth_begin(fx);
	struct synth_node add = SYNTH_NODE(s, "add");
	const cJSON *found;

	synth_add(s, END_MS, RECORD_NODE_TOTALS,
		  .node_totals = { add.id, .calls = 10, .timed_calls = 10, .total_ns = synth_ns(50),
				   .self_ns = synth_ns(50) });
	found = op(synth_report(s, END_MS), "add");
	assert_figure(found, "mean_ns", 5 * MS);
	assert_unknown(found, "min_ns");
	assert_unknown(found, "p50_ns");
	assert_unknown(found, "p99_ns");
	assert_unknown(found, "max_ns");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(nested_work_counts_once),
		IN_FIXTURE(a_recursive_operator_counts_once_in_its_total),
		IN_FIXTURE(windows_are_scaled_to_the_whole_run),
		IN_FIXTURE(a_callers_self_time_holds_for_calls_of_unequal_length),
		IN_FIXTURE(windowed_calls_get_their_share_of_waits_for_a_cpu),
		IN_FIXTURE(windows_that_saw_too_little_are_partial_and_not_scaled),
		IN_FIXTURE(only_the_calls_in_windows_are_scaled),
		IN_FIXTURE(named_steps_are_exact_and_the_slowest_is_explained),
		IN_FIXTURE(a_call_that_repeats_marks_steps_only_if_it_is_named),
		IN_FIXTURE(steps_are_partial_if_calls_were_lost),
		IN_FIXTURE(the_batches_of_two_hosts_stay_apart_though_their_threads_have_one_id),
		IN_FIXTURE(calls_whose_histogram_found_no_room_have_a_mean_and_no_percentiles),
	};

	return RUN_TESTS(tests);
}
