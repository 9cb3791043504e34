/* NumPy, ONNX Runtime, llama.cpp and oneDNN, against their own figures. */
#include "support/reports.h"

#define PEERS "\"$OPSCOPE_CACHE/peers/bin/python\" "
#define LLAMA "\"$OPSCOPE_CACHE/llama\""

TEST(a_numpy_product_is_2mnk)
{
	const cJSON *report = record_loop(fx, "--ops exact", PEERS ML "numpy_matmul.py 50");

	assert_int_equal(number(op(report, "cblas_sgemm"), "flops"), 50 * 2.0 * 192 * 320 * 256);
	assert_int_equal(number(op(report, "cblas_dgemm"), "bytes"),
			 50 * 8 * (192 * 256 + 256 * 320 + 192 * 320));
	assert_int_equal(number(op(report, "cblas_sgemv"), "flops"), 50 * 2 * 192 * 256);
	assert_string_equal(text(op(report, "cblas_dgemm"), "shapes.0.shape"),
			    "f64[192,256] f64[256,320]");
	assert_int_equal(number(report, "ops_total.flops"), 50 * 2.0 * 192 * 256 * (2 * 320 + 1));
	assert_string_equal(text(op(report, "cblas_sgemm"), "python_lines.0.module"),
			    "numpy_matmul.py");
}

TEST(onnx_runtimes_nodes_are_its_own_profilers)
{
	const cJSON *report = record_loop(
		fx, "--ops exact", PEERS ML "onnx_infer.py 40 --warmup 0 --ort-profiler peer");
	const cJSON *events = parse(fx, must(fx, "cat peer*.json")), *event,
		    *ops = at(report, "ops"), *ours;
	int nodes = 0, our_nodes = 0;

	cJSON_ArrayForEach(event, events) {
		scoped(memory) char *name = xstrdup(text(event, "name"));
		char *suffix = strstr(name, "_kernel_time");

		if (!suffix)
			continue;
		*suffix = '\0';
		ours = op(report,
			  fixture_keep(fx, concat("onnx::", text(event, "args.op_name"), NULL)));
		assert_int_equal(number(row(ours, "nodes", "name", name), "calls"), 40);
		nodes++;
	}
	cJSON_ArrayForEach(ours, ops) {
		our_nodes += (int)number(ours, "calls");
	}
	assert_true(nodes >= 40 * 10);
	assert_int_equal(our_nodes, nodes);
	assert_int_equal(number(report, "steps.count"), 39);
	assert_string_equal(
		must(fx,
		     "nm \"$OPSCOPE_CACHE\"/peers/lib/*/site-packages/onnxruntime/capi/*state*.so "
		     "| wc -l"),
		"0\n");
}

static double peer_rate(const cJSON *test, double tokens)
{
	const cJSON *samples = at(test, "samples_ns"), *sample;
	double total_ns = 0;

	cJSON_ArrayForEach(sample, samples) {
		total_ns += cJSON_GetNumberValue(sample);
	}
	return tokens * cJSON_GetArraySize(samples) * 1e9 / total_ns;
}

TEST(llama_cpps_tokens_a_second_are_its_own)
{
	const cJSON *report, *peer, *product;

	must(fx, PEERS ML "make_gguf.py m.gguf");
	/* Reading the libraries from disk holds the recorder up, and its ring fills. */
	must(fx, "find \"$OPSCOPE_CACHE/llama/lib\" -type f -name '*.so*' -exec dd if={} "
		 "iflag=nocache count=0 ';'");
	report = record(fx, "--heap off --ops exact -- \"$OPSCOPE_CACHE/llama/bin/llama-bench\" -m "
			    "m.gguf -p 24 -n 32 -t 2 -r 6 -o json");
	peer = parse(fx, fx->out);
	assert_between(number(report, "tokens.prompt.tokens_per_s") / peer_rate(at(peer, "0"), 24),
		       0.97, 1.03);
	assert_between(number(report, "tokens.generation.tokens_per_s") /
			       peer_rate(at(peer, "1"), 32),
		       0.97, 1.03);
	/* Each test has a warm-up, which for generation is of one token. */
	assert_int_equal(number(report, "tokens.prompt.tokens"), 7 * 24);
	assert_int_equal(number(report, "tokens.generation.tokens"), 6 * 32 + 1);
	assert_string_equal(text(report, "tokens.status"), "exact");
	assert_int_equal(number(report, "steps.count"), 6 * 32 + 1);
	product = row(op(report, "ggml::MUL_MAT"), "nodes", "name", "result_output");
	assert_string_equal(text(product, "shape"), "f16[256,4096] f32[256]");
	assert_int_equal(number(product, "calls"), 6 * 32 + 1 + 7);
	assert_int_equal(number(product, "flops"), number(product, "calls") * 2 * 256 * 4096);
	/* The norm before that product is a node, or is fused with its scaling. */
	assert_int_equal(number(row(find_row(report, "ops", "name", "ggml::RMS_NORM+MUL")
					    ?: op(report, "ggml::MUL"),
				    "nodes", "name", "result_norm"),
				"calls"),
			 number(product, "calls"));
	assert_true(number(row(report, "memory.tensor.by_type", "type", "cache"), "peak_bytes") >
		    0);
}

/* Three sequences have a prompt of 8 tokens each, and then generate 10 together. */
TEST(a_token_for_each_of_several_sequences_is_generation)
{
	const cJSON *report;

	if (run(fx, "test -x " LLAMA "/bin/llama-batched-bench"))
		skip_because("llama-batched-bench comes only with conda-forge's llama.cpp");
	must(fx, PEERS ML "make_gguf.py m.gguf");
	report =
		record(fx, "--heap off --ops exact -- " LLAMA
			   "/bin/llama-batched-bench -m m.gguf -c 1024 -t 1 -npp 8 -ntg 10 -npl 3");
	assert_figure(report, "tokens.generation.tokens", 30);
	assert_figure(report, "steps.count", 10);
	assert_length(report, "blocks", 4 + 1);
}

TEST(an_unknown_build_gets_one_message_and_no_operator)
{
	const cJSON *report;

	must(fx, "cp \"$WORKLOADS/plugin-a.so\" libjax_common.so");
	report = record(fx, "-- env LD_PRELOAD=./libjax_common.so sleep 0.2");
	assert_contains(text(source(report, "ops"), "reason"), "that opscope does not know");
	assert_int_equal(cJSON_GetArraySize(at(report, "ops")), 0);
}

static const cJSON *record_ggml_graph(struct fixture *fx, const char *environment)
{
	build(fx, "gcc", "ggml-graph.c",
	      "-I" LLAMA "/include -L" LLAMA "/lib -Wl,-rpath," LLAMA
	      "/lib -lggml-cpu -lggml-base -o graph");
	return record(fx, "--heap off --ops exact -- env %s ./graph", environment);
}

TEST(ggmls_fused_nodes_have_a_row_of_their_own)
{
	const int elements = 1024 * 64;
	const cJSON *report, *fused;

	if (run(fx, "grep -q rms_norm_mul_fused " LLAMA "/lib/libggml-cpu.so"))
		skip_because("this ggml fuses no nodes");
	report = record_ggml_graph(fx, "");
	fused = op(report, "ggml::RMS_NORM+MUL");
	assert_int_equal(number(fused, "timed_calls"), 5);
	assert_int_equal(number(fused, "self_ns"), number(fused, "total_ns"));
	assert_int_equal(number(fused, "flops"), 5 * 4 * elements);
	assert_int_equal(number(fused, "bytes"), 5 * 4 * (2 * elements + 1024));
	assert_string_equal(text(fused, "nodes.0.name"), "scaled");
	assert_int_equal(number(op(report, "ggml::ADD"), "timed_calls"), 10);
	assert_int_equal(number(op(report, "ggml::ADD"), "self_ns"),
			 number(op(report, "ggml::ADD"), "total_ns"));
	report = record_ggml_graph(fx, "GGML_CPU_DISABLE_FUSION=1");
	assert_null(find_row(report, "ops", "name", "ggml::RMS_NORM+MUL"));
	assert_int_equal(number(op(report, "ggml::RMS_NORM"), "flops") +
				 number(op(report, "ggml::MUL"), "flops"),
			 number(fused, "flops"));
}

TEST(ggmls_types_have_its_own_sizes_and_masked_attention_has_no_count)
{
	const cJSON *report = record_ggml_graph(fx, ""),
		    *attention = op(report, "ggml::FLASH_ATTN_EXT");
	scoped(memory) char *types = xstrdup(fx->out);
	int count = 0;

	for (char *rest = types, *line; *(line = strsep(&rest, "\n")); count++) {
		const char *name = strsep(&line, " ");
		const cJSON *copy = row(op(report, "ggml::CONT"), "nodes", "name", name);

		assert_true(starts_with(text(copy, "shape"), name));
		assert_int_equal(number(copy, "bytes"), 5 * 2 * strtod(line, NULL));
	}
	assert_true(count >= 33);
	/* Each of 64 queries meets 256 keys, and as many values, of 32 elements. */
	assert_int_equal(number(row(attention, "nodes", "name", "unmasked"), "flops"),
			 5 * 64 * 256 * 2 * 2 * 32);
	assert_true(cJSON_IsNull(at(row(attention, "nodes", "name", "masked"), "flops")));
	assert_contains(text(attention, "work_reason"), "mask");
}

TEST(onednn_is_timed_and_its_sgemm_has_flops)
{
	const cJSON *report;

	build(fx, "gcc", "onednn.c", "-ldnnl -o onednn");
	report = record(fx, "--heap off -- ./onednn");
	assert_int_equal(number(op(report, "dnnl_sgemm"), "flops"), 5 * 2 * 30 * 40 * 50);
	assert_int_equal(number(op(report, "dnnl_primitive_execute"), "timed_calls"), 7);
	assert_true(cJSON_IsNull(at(op(report, "dnnl_primitive_execute"), "flops")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_numpy_product_is_2mnk),
		IN_FIXTURE(onnx_runtimes_nodes_are_its_own_profilers),
		TIMING_TEST(llama_cpps_tokens_a_second_are_its_own),
		IN_FIXTURE(a_token_for_each_of_several_sequences_is_generation),
		IN_FIXTURE(an_unknown_build_gets_one_message_and_no_operator),
		IN_FIXTURE(ggmls_fused_nodes_have_a_row_of_their_own),
		IN_FIXTURE(ggmls_types_have_its_own_sizes_and_masked_attention_has_no_count),
		IN_FIXTURE(onednn_is_timed_and_its_sgemm_has_flops),
	};

	return RUN_TESTS(tests);
}
