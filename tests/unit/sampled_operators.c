/* Work that passes no probe, and calls that pass two, on made records. */
#include "support/synthetic.h"

#define XLA "@libjax_common.so"
#define KERNEL_TASK "worker;xla::cpu::Worker::Parallelize<Task>" XLA
#define SERVER "main;server_queue::start_loop;"

TEST(native_code_outside_of_operators_has_its_share)
{
	struct synth *s = synth_begin(fx);
	struct synth_node tanh = SYNTH_NODE(s, "aten::tanh");
	const cJSON *report;

	synth_run(s, 0, 500,
		  "main@/app/a.py:1;_find_and_load@<frozen importlib._bootstrap>:1;init@umath.so");
	synth_run(s, 500, 1400, "main@/app/a.py:2;sort@umath.so");
	synth_run(s, 1400, 1500, "main@/app/a.py:3;THPVariable_tanh@libtorch_python.so");
	synth_run(s, 1500, 1600, "main@/app/a.py:3;kernel@libsleef.so");
	synth_call(s, 1500, 1600, &tanh, 0);
	report = synth_report(s, 1600);
	assert_figure(op(report, "aten::tanh"), "share", 0.1);
	assert_figure(op(report, "[no operator]"), "self_ns", 900 * MS);
	assert_figure(op(report, "[no operator]"), "python_lines.0.own_line.line", 2);
	assert_text(report, "ops_total.status", "estimated");
}

TEST(on_a_crowded_cpu_samples_stand_for_elapsed_time_as_probes_do)
{
	struct synth *s = synth_begin(fx);
	struct synth_node product = SYNTH_NODE(s, "aten::mm");

	synth_run(s, 0, 200, "main;cpp_fused_tanh_0");
	synth_wait_for_cpu(s, 200, 600);
	synth_run(s, 600, 800, "main;gemm");
	synth_call(s, 400, 800, &product, 0);
	assert_figure(op(synth_report(s, 800), "cpp_fused_tanh_0"), "share", 0.5);
}

TEST(each_fused_kernel_has_a_row_and_the_users_line)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 300,
		  "main@/app/a.py:7;call@/cache/ab/"
		  "cabcdefghijklmnopqrstuvwxyz234567abcdefghijklmnopqrs.py:90;"
		  "cpp_fused_tanh_0;GOMP_parallel;cpp_fused_tanh_0._omp_fn.0");
	synth_run(s, 300, 400, "main@/app/a.py:8;cpp_fused_add_1");
	synth_run(s, 400, 500, "main@/app/a.py:9;kernel@cabc.main.so");
	report = synth_report(s, 500);
	assert_length(report, "ops", 3);
	assert_figure(op(report, "cpp_fused_tanh_0"), "share", 0.6);
	assert_figure(op(report, "cpp_fused_tanh_0"), "python_lines.0.own_line.line", 7);
	assert_figure(op(report, "[fused kernels]"), "share", 0.2);
}

TEST(a_scope_that_computes_outside_of_operators_has_no_sum)
{
	struct synth *s = synth_begin(fx);
	struct synth_node plain = SYNTH_NODE(s, "plain", .kind = OP_SCOPE, .work = WORK_DELEGATES);
	struct synth_node fused = SYNTH_NODE(s, "fused", .kind = OP_SCOPE, .work = WORK_DELEGATES);
	struct synth_node first =
		SYNTH_NODE(s, "aten::mm", &plain, .work = WORK_FORMULA, .flops = 7);
	struct synth_node second =
		SYNTH_NODE(s, "aten::mm", &fused, .work = WORK_FORMULA, .flops = 7);
	const cJSON *report;

	synth_call(s, 0, 100, &first, 0);
	synth_call(s, 0, 500, &plain, 100);
	synth_call(s, 500, 600, &second, 0);
	synth_run(s, 600, 1000, "main;cpp_fused_tanh_0");
	synth_call(s, 500, 1000, &fused, 100);
	report = synth_report(s, 1000);
	assert_figure(op(report, "plain"), "flops", 7);
	assert_unknown(op(report, "fused"), "flops");
}

TEST(a_pools_work_goes_to_the_node_that_began_it)
{
	struct synth *s = synth_begin(fx);
	struct synth_node large = SYNTH_NODE(s, "xla::add_fusion", .label = "jit_f/add_fusion.1");
	struct synth_node small = SYNTH_NODE(s, "xla::add_fusion", .label = "jit_f/add_fusion.2");
	const cJSON *fusion;

	/* The calling thread takes part, and its probes have timed that. */
	synth_run(s, 0, 100,
		  "xla::cpu::ThunkExecutor::TracedExecute" XLA ";" KERNEL_TASK
		  ";add_fusion.1@[jit]");
	synth_call(s, 0, 100, &large, 0);
	synth_call(s, 600, 700, &small, 0);
	synth_thread(s, 101, "pool");
	synth_run(s, 0, 500, KERNEL_TASK ";add_fusion.1@[jit]");
	fusion = op(synth_report(s, 700), "xla::add_fusion");
	assert_figure(fusion, "calls", 2);
	assert_figure(fusion, "self_ns", 700 * MS);
	assert_text(fusion, "derived_status", "estimated");
	assert_figure(row(fusion, "nodes", "name", "jit_f/add_fusion.1"), "total_ns", 600 * MS);
}

/* The boxed call is seen only in windows, which are a quarter of the run. */
TEST(a_call_that_is_passed_on_counts_once_even_in_windows)
{
	struct synth *s = synth_begin(fx);
	struct synth_node boxed = SYNTH_NODE(
		s, "aten::mul", .flags = NODE_MAY_PASS_ON | NODE_IS_IN_WINDOW, .scale = 7);
	struct synth_node within = SYNTH_NODE(s, "aten::mul", &boxed, .flags = NODE_IS_IN_WINDOW);
	struct synth_node between = SYNTH_NODE(s, "aten::mul", .flags = NODE_IS_BETWEEN_WINDOWS);

	synth_calls(s, 100, &boxed, 10, 1, 1);
	synth_calls(s, 100, &within, 10, 1, 0);
	synth_calls(s, 100, &between, 30, 1, 0);
	synth_add(s, 100, RECORD_OP_SCALE, .scale = { 7, 40, 10 });
	assert_figure(op(synth_report(s, 100), "aten::mul"), "calls", 40);
}

TEST(a_servers_token_is_split_by_part_and_its_model_by_block)
{
	struct synth *s = synth_begin(fx);
	struct synth_node batch = SYNTH_NODE(s, "llama_decode", .kind = OP_FUNCTION, .tokens = 4);
	struct synth_node piece = SYNTH_NODE(s, "piece", &batch, OP_FUNCTION, .tokens = 4,
					     .flags = NODE_IS_PIECE | NODE_HAS_ONE_POSITION);
	struct synth_node up = SYNTH_NODE(s, "ggml::MUL_MAT", &piece, .label = "ffn_up-12");
	struct synth_node store =
		SYNTH_NODE(s, "ggml::SET_ROWS", &piece, .label = "cache_k_l12 (view)");
	struct synth_node unnamed = SYNTH_NODE(s, "ggml::MUL_MAT", &piece, .label = "node_12");
	const cJSON *report;

	synth_run(s, 0, 800, SERVER "llama_decode");
	synth_call(s, 0, 500, &up, 0);
	synth_call(s, 500, 600, &store, 0);
	synth_call(s, 600, 800, &unnamed, 0);
	synth_call(s, 0, 800, &piece, 800);
	synth_call(s, 0, 800, &batch, 800);
	synth_run(s, 800, 920, SERVER "common_sampler_sample");
	synth_run(s, 920, 960, SERVER "update_slots");
	synth_run(s, 960, 1000, "thread;httplib::Server::routing");
	report = synth_report(s, 1000);
	assert_figure(report, "tokens.generation.tokens", 4);
	assert_figure(row(report, "token_parts", "name", "model"), "share", 0.8);
	assert_figure(row(report, "token_parts", "name", "sampling"), "per_token_ns", 30 * MS);
	assert_figure(row(report, "token_parts", "name", "scheduling"), "share", 0.04);
	assert_figure(row(report, "token_parts", "name", "serving"), "share", 0.04);
	assert_figure(row(report, "blocks", "name", "12"), "share", 0.75);
}

/* A second of calls, where a core does 100 GFLOP of f32 and 20 GB from memory in that time. */
static const cJSON *point_of(struct synth *s, const char *shape, double gflop, double gb, int calls)
{
	struct synth_node product = SYNTH_NODE(s, "product", .shape = shape, .work = WORK_FORMULA,
					       .flops = (uint64_t)(gflop * 1e9 / calls),
					       .bytes = (uint64_t)(gb * 1e9 / calls));

	synth_peaks(s, 100, 20);
	synth_run(s, 0, 1000, "main");
	synth_calls(s, 1000, &product, calls, 1000.0 / calls, 0);
	return at(synth_report(s, 1000), "roofline.points.0");
}

/* Its caches hold 1 MB and 30 MB. */
static struct synth *begin_with_every_peak(struct fixture *fx)
{
	static const char *const properties[][2] = {
		{ "core_peak_bf16_gflops_per_s", "200" }, { "peak_bf16_gflops_per_s", "200" },
		{ "core_peak_int8_gflops_per_s", "400" }, { "peak_int8_gflops_per_s", "400" },
		{ "core_peak_l2_gb_per_s", "160" },	  { "core_peak_l3_gb_per_s", "80" },
		{ "l2_cache_bytes", "1000000" },	  { "cache_bytes", "30000000" },
	};
	struct synth *s = synth_begin(fx);

	for (size_t i = 0; i < ARRAY_SIZE(properties); i++)
		synth_property(s, PROPERTY_HOST, properties[i][0], properties[i][1]);
	return s;
}

TEST(each_type_has_its_own_roof)
{
	static const struct {
		const char *shape;
		double efficiency;
	} cases[] = { { "f64[9,9]", 0.8 }, { "f32[9,9] i8[9,9]", 0.4 },
		      { "f16[9,9]", 0.4 }, { "bf16[9,9]", 0.2 },
		      { "i8[9,9]", 0.1 },  { "q4_K[256,9] f32[256,9]", 0.1 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_figure(point_of(begin_with_every_peak(fx), cases[i].shape, 40, 0.001, 1),
			      "efficiency", cases[i].efficiency);
}

TEST(a_type_whose_peak_is_unknown_can_be_bound_only_by_memory)
{
	const cJSON *point = point_of(synth_begin(fx), "bf16[9,9]", 90, 1, 1);

	assert_unknown(point, "efficiency");
	assert_contains(text(point, "reason"), "not measured");
	assert_text(point_of(synth_begin(fx), "bf16[9,9]", 10, 10, 1), "bound", "memory");
}

TEST(data_have_the_roof_of_the_cache_that_they_fit)
{
	struct synth *s;

	assert_figure(point_of(begin_with_every_peak(fx), "f32[9]", 1, 16, 100), "efficiency", 0.8);
	assert_figure(point_of(begin_with_every_peak(fx), "f32[9]", 1, 16, 1000), "efficiency",
		      0.2);
	assert_text(point_of(begin_with_every_peak(fx), "f32[9]", 1, 16, 20000), "memory_level",
		    "l2");
	/* The program's tensors fit in no cache, but these calls are too quick for memory. */
	s = begin_with_every_peak(fx);
	synth_allocate(s, 0, 1000, POOL_TENSOR, 100 * MIB, "main");
	assert_figure(point_of(s, "f32[9]", 1, 40, 2000), "efficiency", 0.5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(native_code_outside_of_operators_has_its_share),
		IN_FIXTURE(on_a_crowded_cpu_samples_stand_for_elapsed_time_as_probes_do),
		IN_FIXTURE(each_fused_kernel_has_a_row_and_the_users_line),
		IN_FIXTURE(a_scope_that_computes_outside_of_operators_has_no_sum),
		IN_FIXTURE(a_pools_work_goes_to_the_node_that_began_it),
		IN_FIXTURE(a_call_that_is_passed_on_counts_once_even_in_windows),
		IN_FIXTURE(a_servers_token_is_split_by_part_and_its_model_by_block),
		IN_FIXTURE(each_type_has_its_own_roof),
		IN_FIXTURE(a_type_whose_peak_is_unknown_can_be_bound_only_by_memory),
		IN_FIXTURE(data_have_the_roof_of_the_cache_that_they_fit),
	};

	return RUN_TESTS(tests);
}
