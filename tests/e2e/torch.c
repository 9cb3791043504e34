/* PyPI's PyTorch, unmodified, against torch.profiler. */
#include "support/arithmetic.h"

/* torch.profiler merges a call into its caller if it is the only one there, and has the same name.
 */
static void compare_operator(const cJSON *ours, const cJSON *peer)
{
	if (strcmp(peer->string, "aten::div_") != 0)
		assert_int_equal(number(ours, "calls"), number(peer, "calls"));
	if (number(peer, "flops"))
		assert_int_equal(number(ours, "flops"), number(peer, "flops"));
	/* Its times take in the cost of our probes, which is a large part of all but these. */
	if (number(ours, "self_ns") / number(ours, "calls") > 0.4 * MS &&
	    number(ours, "self_ns") > 0.9 * number(ours, "total_ns"))
		assert_between(number(ours, "total_ns") / 1e3 / number(peer, "total_us"), 0.9, 1.1);
	assert_string_equal(text(ours, "status"), "exact");
}

static const cJSON *check_against_torch_profiler(struct fixture *fx, const char *workload)
{
	const cJSON *report = record_loop(
		fx, "--ops all --heap off --tensors off -F 997",
		fixture_keep(fx,
			     string_printf(PYTHON ML "%s --torch-profiler peer.json", workload)));
	const cJSON *peers = at(parse(fx, read_file(fx, "peer.json")), "ops"), *peer;
	int compared = 0;

	cJSON_ArrayForEach(peer, peers) {
		if (strstr(peer->string, "aten::") || strstr(peer->string, "evaluate_function") ||
		    strstr(peer->string, "Optimizer")) {
			compare_operator(op(report, peer->string), peer);
			compared++;
		}
	}
	assert_int_equal(cJSON_GetArraySize(at(report, "ops")), compared);
	assert_between(whole_stack_share(report), 0.995, 1);
	return report;
}

TEST(gpt2_is_as_torch_profiler_has_it)
{
	const cJSON *report = check_against_torch_profiler(fx, "gpt2_generate.py 100"),
		    *head = op(report, "aten::mm");

	assert_string_equal(text(head, "shapes.0.shape"), "f32[1,256] f32[256,4096]");
	assert_int_equal(number(head, "shapes.0.inputs.1.sizes.1"), 4096);
	assert_int_equal(number(head, "bytes"), 100 * 4 * (256 + 256 * 4096 + 4096));
	assert_int_equal(number(op(report, "aten::linear"), "flops"), number(head, "flops"));
	assert_true(cJSON_IsNull(at(op(report, "aten::argmax"), "flops")));
	assert_string_equal(text(head, "python_lines.0.function"), "Linear.forward");
	assert_string_equal(text(head, "python_lines.0.own_line.function"), "Decoder.step");
	assert_int_equal(number(report, "steps.count"), 99);
}

TEST(resnet_is_as_torch_profiler_has_it_and_jit_code_unwinds)
{
	const cJSON *report;

	need_peaks(fx);
	/*
	 * glibc would give each large output fresh pages. Where a virtual machine's host is slow to
	 * supply them, that takes longer than the arithmetic, and the job is not bound by it.
	 */
	setenv("GLIBC_TUNABLES", "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000",
	       true);
	report = check_against_torch_profiler(fx, "resnet_infer.py 12 --batch 4 --warmup 3");
	unsetenv("GLIBC_TUNABLES");
	assert_between(stack_share(fx, "", "_start;*;at::_ops::conv2d::call;*;\\[jit\\]*"), 0.1, 1);
	assert_first_finding(report, "compute_bound");
	assert_no_finding(report, "launch_overhead");
	/* Each convolution passes through four operators. */
	assert_between(number(report, "ops_total.flops") /
			       number(op(report, "aten::conv2d"), "flops"),
		       1, 1.01);
}

TEST(training_is_as_torch_profiler_has_it)
{
	const cJSON *report = check_against_torch_profiler(fx, "train_leak.py 20");

	assert_int_equal(
		number(row(op(report, "aten::mm"), "autograd_nodes", "name", "AddmmBackward0"),
		       "calls"),
		2 * 7 * 20);
	assert_int_equal(number(report, "steps.count"), 19);
}

TEST(formulas_follow_the_flop_counter)
{
	const cJSON *report = record_loop(fx, "--ops exact --heap off", PYTHON ML "formulas.py 1");
	const cJSON *peers = parse(fx, read_file(fx, "flops.json")), *peer;

	cJSON_ArrayForEach(peer, peers) {
		assert_int_equal(number(op(report, peer->string), "flops"),
				 cJSON_GetNumberValue(peer));
	}
	assert_true(cJSON_GetArraySize(peers) >= 8);
	assert_string_equal(text(op(report, "aten::sort"), "shapes.0.shape"),
			    "bf16[1,1,2,1,3,1,9]");
	assert_string_equal(text(op(report, "a <label>"), "kind"), "scope");
	assert_null(find_row(report, "ops", "name", "aten::view"));
}

TEST(sparse_grouped_causal_and_expanded_work_is_counted_from_first_principles)
{
	check_arithmetic(fx, PYTHON);
}

/* A scope has its operators' element-wise work too, which the counter leaves out. */
TEST(fused_layers_and_their_scopes_have_the_work_of_unfused_ones)
{
	const cJSON *report =
		record_loop(fx, "--ops exact --heap off", PYTHON ML "fused_layers.py --warmup 1");
	const cJSON *peers = parse(fx, read_file(fx, "flops.json")), *peer;

	assert_figure(op(report, "lstm"), "flops", 734003200);
	assert_length(peers, "", 6);
	cJSON_ArrayForEach(peer, peers) {
		assert_between(number(op(report, peer->string), "flops") /
				       cJSON_GetNumberValue(peer),
			       1, 1.04);
	}
}

/* The program's own clock would take in the probes on the allocations of its sorts. */
TEST(an_operator_with_a_name_of_pythons_has_its_inputs)
{
	const cJSON *report = record_loop(fx, "--ops exact --heap off", PYTHON ML "masks.py 5");

	assert_text(op(report, "aten::__and__"), "shapes.0.shape", "bool[3,1] bool[1,5]");
	assert_text(op(report, "aten::__iand__"), "shapes.0.shape", "bool[3,5] bool[3,1]");
}

TEST(shares_are_of_all_the_work)
{
	const cJSON *report =
		record_loop(fx, "-F 997 --heap off --tensors off", PYTHON ML "mixed_work.py 100");
	const cJSON *shares = parse(fx, read_file(fx, "shares.json")), *share;

	assert_length(shares, "", 4);
	cJSON_ArrayForEach(share, shares) {
		assert_between(number(op(report, share->string), "share") -
				       cJSON_GetNumberValue(share),
			       -0.03, 0.03);
	}
	assert_figure(op(report, "aten::mm"), "flops", 100 * 2.0 * 512 * 512 * 512);
	assert_text(report, "ops_total.status", "estimated");
}

static double share_of(const cJSON *report, const char *name)
{
	return number(op(report, name), "self_ns") / number(report, "ops_total.self_ns");
}

TEST(the_defaults_estimate_what_an_exact_run_counts)
{
	const cJSON *exact = record_loop(fx, "--ops exact --heap off --tensors off",
					 PYTHON ML "gpt2_generate.py 640");
	const cJSON *report = record_loop(fx, "", PYTHON ML "gpt2_generate.py 1920");

	for (int i = 0; i < 10; i++) {
		const char *name = text(cJSON_GetArrayItem(at(exact, "ops"), i), "name");

		assert_between(number(op(report, name), "calls") / 3 /
				       number(op(exact, name), "calls"),
			       0.9, 1.1);
		/* Shares move by a few points between any two runs on a busy machine. */
		assert_between(share_of(report, name) - share_of(exact, name), -0.1, 0.1);
		assert_between(share_of(report, name) / share_of(exact, name), 0.5, 2);
	}
	assert_string_equal(text(op(report, "aten::add"), "status"), "estimated");
	assert_true(number(op(report, "aten::add"), "counted_calls") <
		    number(op(report, "aten::add"), "calls") / 4);
	assert_int_equal(number(op(report, "aten::mm"), "counted_calls"), 1920);
	assert_between(number(report, "ops_total.flops") / 3 / number(exact, "ops_total.flops"),
		       0.9, 1.1);
	assert_between(number(report, "steps.count"), 1850, 1919);
}

TEST(a_tiny_model_is_launch_bound)
{
	assert_first_finding(record_loop(fx, "", PYTHON ML "gpt2_generate.py 1000 --width 64"),
			     "launch_overhead");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(gpt2_is_as_torch_profiler_has_it),
		TIMING_TEST(resnet_is_as_torch_profiler_has_it_and_jit_code_unwinds),
		TIMING_TEST(training_is_as_torch_profiler_has_it),
		IN_FIXTURE(formulas_follow_the_flop_counter),
		IN_FIXTURE(
			sparse_grouped_causal_and_expanded_work_is_counted_from_first_principles),
		IN_FIXTURE(fused_layers_and_their_scopes_have_the_work_of_unfused_ones),
		IN_FIXTURE(an_operator_with_a_name_of_pythons_has_its_inputs),
		TIMING_TEST(shares_are_of_all_the_work),
		TIMING_TEST(the_defaults_estimate_what_an_exact_run_counts),
		TIMING_TEST(a_tiny_model_is_launch_bound),
	};

	return RUN_TESTS(tests);
}
