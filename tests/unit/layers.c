/* Layers, copied pages and fused kernels, on made records. */
#include "support/synthetic.h"

#define layer(report, wanted) row(report, "layers", "name", wanted)

static void add_layer(struct synth *s, uint64_t id, uint64_t parent, const char *name,
		      const char *class_name)
{
	synth_add(s, 0, RECORD_LAYER,
		  .layer = { id, parent, synth_string(s, name), synth_string(s, class_name),
			     1 + 400 });
}

static void run_in(struct synth *s, double time_ms, uint64_t layer, double weight_ms)
{
	synth_add(s, time_ms, RECORD_SAMPLE,
		  .sample = { s->tid, synth_stack(s, "main"), synth_ns(weight_ms), layer });
}

static void hold(struct synth *s, double from_ms, double to_ms, uint64_t layer, uint64_t bytes)
{
	struct record record = { RECORD_ALLOC, .block = { s->tid, synth_stack(s, "main"), bytes,
							  .pool = POOL_TENSOR, .layer = layer } };

	synth_add_record(s, from_ms, record);
	record.type = RECORD_FREE;
	synth_add_record(s, to_ms, record);
}

static struct synth *begin(struct fixture *fx)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "layers", STATUS_ESTIMATED, "sampled");
	return s;
}

TEST(a_layer_has_its_childrens_time_and_the_ranks_are_summed)
{
	struct synth *s = begin(fx);
	const cJSON *report;

	for (uint64_t first = 1; first <= 11; first += 10) {
		add_layer(s, first, 0, "", "Net");
		add_layer(s, first + 1, first, "blocks", "ModuleList");
		add_layer(s, first + 2, first + 1, "0", "Linear");
		run_in(s, 10, first, 10);
		run_in(s, 40, first + 2, 30);
		synth_process(s, 0, 200 + first, "rank");
	}
	report = synth_report(s, 100);
	assert_length(report, "layers", 3);
	assert_figure(layer(report, ""), "forward_ns", 80 * MS);
	assert_figure(layer(report, "blocks"), "forward_ns", 60 * MS);
	assert_figure(layer(report, "blocks.0"), "share", 0.75);
	assert_figure(layer(report, "blocks.0"), "parameter_bytes", 400);
	assert_unknown(layer(report, "blocks.0"), "backward_ns");
	assert_unknown(layer(report, "blocks.0"), "flops");
	assert_unknown(layer(report, "blocks.0"), "tensor_bytes");
}

TEST(tensors_are_the_most_that_a_layer_held_at_once)
{
	struct synth *s = begin(fx);
	const cJSON *report;

	add_layer(s, 1, 0, "", "Net");
	add_layer(s, 2, 1, "a", "Linear");
	add_layer(s, 3, 1, "b", "Linear");
	run_in(s, 10, 2, 10);
	hold(s, 10, 30, 2, 1000);
	hold(s, 20, 40, 3, 500);
	hold(s, 50, 60, 3, 700);
	report = synth_report(s, 100);
	assert_figure(layer(report, ""), "tensor_bytes", 1500);
	assert_figure(layer(report, "b"), "tensor_bytes", 700);
}

/* Between windows the product is counted, but is under no node, and so in no layer. */
TEST(the_backward_pass_is_scaled_by_its_nodes_windows)
{
	struct synth *s = begin(fx);
	struct synth_node node =
		SYNTH_NODE(s, "MmBackward0", .kind = OP_AUTOGRAD, .scale = 7, .layer = 1);
	struct synth_node within =
		SYNTH_NODE(s, "aten::mm", &node, .work = WORK_FORMULA, .flops = 1000, .bytes = 8,
			   .layer = 1, .flags = NODE_IS_IN_WINDOW);
	struct synth_node between = SYNTH_NODE(s, "aten::mm", .work = WORK_FORMULA, .flops = 1000,
					       .bytes = 8, .flags = NODE_IS_BETWEEN_WINDOWS);
	const cJSON *report;

	add_layer(s, 1, 0, "", "Net");
	synth_calls(s, 100, &node, 10, 1, 1);
	synth_calls(s, 100, &within, 10, 1, 0);
	synth_calls(s, 100, &between, 30, 1, 0);
	synth_add(s, 100, RECORD_OP_SCALE, .scale = { 7, 40, 10 });
	report = synth_report(s, 100);
	assert_figure(layer(report, ""), "flops", 40000);
	assert_figure(layer(report, ""), "backward_ns", 40 * MS);
}

TEST(parents_that_form_a_circle_give_no_layer)
{
	struct synth *s = begin(fx);

	add_layer(s, 1, 2, "a", "Net");
	add_layer(s, 2, 1, "b", "Net");
	run_in(s, 10, 1, 10);
	hold(s, 10, 20, 1, 1000);
	assert_length(synth_report(s, 100), "layers", 0);
}

TEST(fused_kernels_are_a_row_and_leave_the_scope_around_them)
{
	struct synth *s = synth_begin(fx);
	struct synth_node scope = SYNTH_NODE(s, "step", .kind = OP_SCOPE);
	struct synth_node product = SYNTH_NODE(s, "aten::addmm", &scope);
	const cJSON *report;

	synth_run(s, 0, 800, "main;cpp_fused_tanh_0");
	synth_call(s, 800, 900, &product, 0);
	synth_call(s, 0, 1000, &scope, 100);
	report = synth_report(s, 1000);
	assert_text(report, "ops.0.name", "cpp_fused_tanh_0");
	assert_figure(report, "ops.0.share", 0.8);
	assert_unknown(report, "ops.0.calls");
	assert_figure(op(report, "aten::addmm"), "share", 0.1);
	assert_figure(op(report, "step"), "self_ns", 100 * MS);
	assert_text(report, "ops_total.status", "estimated");
}

TEST(an_import_within_a_boxed_call_does_not_make_it_the_hot_operator)
{
	struct synth *s = synth_begin(fx);
	struct synth_node custom = SYNTH_NODE(s, "demo::sort"), product = SYNTH_NODE(s, "aten::mm");
	const cJSON *report, *finding;

	synth_run(s, 0, 2000,
		  "main@/app/a.py:1;c10::Dispatcher::callBoxed;_find_and_load@<frozen "
		  "importlib._bootstrap>:1");
	synth_call(s, 0, 2000, &custom, 0);
	synth_run(s, 2000, 2400, "main@/app/a.py:2;c10::Dispatcher::callBoxed;sort");
	synth_call(s, 2000, 2400, &custom, 0);
	synth_run(s, 2400, 3000, "main@/app/a.py:3;c10::Dispatcher::callBoxed;gemm");
	synth_call(s, 2400, 3000, &product, 0);
	report = synth_report(s, 3000);
	assert_figure(op(report, "demo::sort"), "share", 0.4);
	assert_figure(op(report, "demo::sort"), "total_ns", 2400 * MS);
	finding = row(report, "findings", "type", "hot_operator");
	assert_text(finding, "operator", "aten::mm");
	assert_figure(finding, "max_gain_ns", 600 * MS);
	assert_figure(finding, "frame.line", 3);
}

/* Two workers at a time, in two epochs. */
TEST(copies_that_were_never_held_together_are_not_summed)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "pages", STATUS_ESTIMATED, "sampled faults");
	synth_resident(s, 0, 400 * MIB);
	for (int i = 0; i < 4; i++) {
		double start_ms = i < 2 ? 0 : 1000;

		synth_process(s, start_ms, 200 + i, "worker");
		synth_add(s, start_ms + 100, RECORD_COPY,
			  .copy = { synth_stack(s, "read@/app/a.py:3"), 100 * MIB });
		synth_exit(s, start_ms + 900);
	}
	assert_figure(row(synth_report(s, 2000), "findings", "type", "copy_on_write"),
		      "max_gain_bytes", 200 * MIB);
}

TEST(shared_memory_that_keeps_growing_is_a_leak_and_a_steady_amount_is_not)
{
	for (uint64_t step_bytes = 0; step_bytes <= MIB; step_bytes += MIB) {
		struct synth *s = synth_begin(fx);
		const cJSON *leak;

		synth_source(s, "shared_memory", STATUS_ESTIMATED, "polled");
		synth_resident(s, 0, 100 * MIB);
		for (int i = 0; i <= 100; i++) {
			uint64_t bytes = 50 * MIB + i * step_bytes;

			synth_add(s, i * 50, RECORD_SHARED_MEMORY,
				  .shared_memory = { bytes, bytes, bytes });
		}
		leak = find_row(synth_report(s, 5000), "findings", "type", "leak");
		assert_int_equal(leak != NULL, step_bytes != 0);
		if (leak)
			assert_between(number(leak, "max_gain_bytes") / MIB, 95, 100);
	}
}

TEST(a_segment_that_others_fill_is_no_leak)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "shared_memory", STATUS_ESTIMATED, "polled");
	synth_resident(s, 0, 100 * MIB);
	for (uint64_t i = 0; i <= 100; i++)
		synth_add(s, i * 50, RECORD_SHARED_MEMORY,
			  .shared_memory = { (50 + i) * MIB, (50 + i) * MIB, 1000 * MIB });
	assert_null(find_row(synth_report(s, 5000), "findings", "type", "leak"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_layer_has_its_childrens_time_and_the_ranks_are_summed),
		IN_FIXTURE(tensors_are_the_most_that_a_layer_held_at_once),
		IN_FIXTURE(the_backward_pass_is_scaled_by_its_nodes_windows),
		IN_FIXTURE(parents_that_form_a_circle_give_no_layer),
		IN_FIXTURE(fused_kernels_are_a_row_and_leave_the_scope_around_them),
		IN_FIXTURE(an_import_within_a_boxed_call_does_not_make_it_the_hot_operator),
		IN_FIXTURE(copies_that_were_never_held_together_are_not_summed),
		IN_FIXTURE(shared_memory_that_keeps_growing_is_a_leak_and_a_steady_amount_is_not),
		IN_FIXTURE(a_segment_that_others_fill_is_no_leak),
	};

	return RUN_TESTS(tests);
}
