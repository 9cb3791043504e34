/* PyTorch on a GPU. On a GPU host, it is whichever PyTorch that host has. */
#include "support/gpu.h"

#define STEPS 20
#define OPTIONS "--ops exact --gpu exact --heap off"
#define WORKLOAD PYTHON ML "device_steps.py"

TEST(pytorchs_operators_are_counted)
{
	need_torch(fx);
	assert_int_equal(number(op(record_loop(fx, OPTIONS, WORKLOAD), "aten::mm"), "calls"),
			 STEPS);
}

TEST(pytorchs_launches_and_copies_are_counted_on_a_real_gpu)
{
	const cJSON *report;

	need_torch_on_gpu(fx);
	report = record_loop(fx, OPTIONS, WORKLOAD);
	assert_int_equal(number(row(report, "gpu.copies", "direction", "host_to_device"), "bytes"),
			 STEPS * MIB);
	assert_int_equal(number(row(report, "gpu.copies", "direction", "device_to_host"), "bytes"),
			 STEPS * MIB);
	/* cuBLAS may split a product into a few kernels. */
	assert_between(list_total(report, "gpu.kernels", "launches"), STEPS, 4 * STEPS);
	assert_int_equal(list_total(report, "gpu.kernels", "errors"), 0);
}

static void compare_with_torch_profiler(struct fixture *fx, const char *mode)
{
	const char *workload = fixture_keep(fx, string_printf(GPU_WORKLOAD " --mode %s", mode));
	const cJSON *theirs, *report;
	double digest, plain_s, their_s;

	need_torch_on_gpu(fx);
	must(fx, "%s", workload);
	digest = printed(fx, "digest");
	plain_s = printed(fx, "seconds");
	theirs = torch_kernels(fx, mode);
	their_s = printed(fx, "seconds");

	report = record(fx, "--device-time -o whole.ops -- %s", workload);
	print_message("slowdown: %s is %.1f%% slower under opscope, and %.1f%% under "
		      "torch.profiler; the target is 3%%\n",
		      mode, (printed(fx, "seconds") / plain_s - 1) * 100,
		      (their_s / plain_s - 1) * 100);
	assert_int_equal(printed(fx, "digest"), digest);
	assert_text(report, "gpu.device_status", "exact");
	assert_between(number(report, "gpu.unattributed_ns") / number(report, "gpu.device_ns"), 0,
		       0.01);
	/* A graph's kernels are under the lines that captured them, and not under its replay. */
	assert_true(stack_weight(fx, "whole.ops --metric device", "*;train (*") >
		    number(report, "gpu.device_ns") / 1e3 / 10);

	report = record_loop(fx, "--device-time",
			     fixture_keep(fx, concat("env $(opscope env) ", workload, NULL)));
	assert_same_kernels(at(report, "gpu.work"), theirs);
}

TEST(eager_kernels_equal_torch_profilers_on_a_real_gpu)
{
	compare_with_torch_profiler(fx, "eager");
}

TEST(compiled_kernels_equal_torch_profilers_on_a_real_gpu)
{
	compare_with_torch_profiler(fx, "compiled");
}

TEST(replayed_kernels_equal_torch_profilers_on_a_real_gpu)
{
	compare_with_torch_profiler(fx, "graph");
}

TEST(the_peak_of_device_tensors_is_pytorchs_own_on_a_real_gpu)
{
	const char *const modes[] = GPU_MODES;

	need_torch_on_gpu(fx);
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		const cJSON *report =
			record(fx, "--tensors exact -- " GPU_WORKLOAD " --mode %s 20", modes[i]);

		assert_text(report, "memory.device_tensor.status", "exact");
		assert_int_equal(number(report, "memory.device_tensor.peak_bytes"),
				 printed(fx, "peak"));
		assert_int_equal(
			number(report, "memory.device_tensor.devices.0.peak_allocated_bytes"),
			printed(fx, "peak"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(pytorchs_operators_are_counted),
		IN_FIXTURE(pytorchs_launches_and_copies_are_counted_on_a_real_gpu),
		TIMING_TEST(eager_kernels_equal_torch_profilers_on_a_real_gpu),
		TIMING_TEST(compiled_kernels_equal_torch_profilers_on_a_real_gpu),
		TIMING_TEST(replayed_kernels_equal_torch_profilers_on_a_real_gpu),
		IN_FIXTURE(the_peak_of_device_tensors_is_pytorchs_own_on_a_real_gpu),
	};

	return RUN_TESTS(tests);
}
