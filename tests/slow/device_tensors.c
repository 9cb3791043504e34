/* The GPU's side with the real libraries that need no GPU: PyTorch's, and NVIDIA's driver and
 * CUPTI. */
#include "support/reports.h"

#define WORKLOAD PYTHON ML "device_tensors.py"
#define DRIVER "\"$OPSCOPE_CACHE\"/cuda-driver/cuda-compat/libcuda.so.1"
#define CUPTI "\"$OPSCOPE_CACHE\"/cupti/lib/*/site-packages/nvidia/cu13/lib/libcupti.so.13"
#define STARTS_CUDA                                                            \
	PYTHON "-c 'import ctypes, sys; print([ctypes.CDLL(path) for path in " \
	       "sys.argv[1:]][1].cuInit(0))' " CUPTI " " DRIVER
#define STEPS 30
#define WARMUP 3
#define POOL "memory.device_tensor"

static void assert_allocators_totals(const cJSON *report)
{
	assert_figure(report, POOL ".devices.0.device", 1);
	assert_figure(report, POOL ".devices.0.peak_allocated_bytes",
		      (8 + WARMUP + STEPS + 4) * MIB);
	assert_figure(report, POOL ".reserved_bytes", 60 * MIB);
	assert_figure(report, POOL ".out_of_memory.0.wanted_bytes", 16 * MIB);
	assert_string_equal(
		text(row(report, "findings", "type", "out_of_memory"), "frame.function"),
		"keep_loss");
}

TEST(blocks_and_kernels_are_exact_by_line_layer_and_type)
{
	const cJSON *report = record(fx, "--device-time -- " WORKLOAD);
	const int steps = WARMUP + STEPS;

	assert_text(report, POOL ".status", "exact");
	assert_figure(report, POOL ".peak_bytes", printed(fx, "peak"));
	assert_figure(report, POOL ".allocations", 1 + 2 * steps);
	assert_allocators_totals(report);
	assert_figure(row(report, POOL ".by_type", "type", "weights"), "live_bytes", 8 * MIB);
	assert_figure(row(report, POOL ".by_type", "type", "activations"), "allocated_bytes",
		      steps * 4 * MIB);
	assert_figure(row(report, POOL ".by_python_line", "function", "keep_loss"), "live_bytes",
		      steps * MIB);
	assert_figure(row(report, POOL ".by_layer", "name", "head"), "peak_bytes", 4 * MIB);
	assert_text(report, POOL ".leaks_by_line.0.kind", "growing");
	assert_figure(report, POOL ".out_of_memory.0.unknown_bytes", 0);
	assert_int_equal(stack_total(report, POOL ".out_of_memory.0.holders", "keep_loss", "bytes"),
			 steps * MIB);

	assert_figure(row(report, "gpu.layers", "name", "head"), "device_ns", steps * 2000);
	assert_figure(row(report, "gpu.layers", "class", "Model"), "device_ns", steps * 3000);
	assert_figure(op(report, "project"), "device_ns", steps * 2000);
	assert_text(report, "gpu.lines.0.frame.function", "Head.forward");
}

TEST(after_a_late_attach_the_allocators_totals_take_in_older_blocks)
{
	const cJSON *report = record_loop(fx, "--heap off --ops off", WORKLOAD);

	assert_contains(text(source(report, "device_tensor"), "reason"), "before the recording");
	assert_figure(report, POOL ".allocations", 2 * STEPS);
	assert_allocators_totals(report);
	assert_figure(report, POOL ".out_of_memory.0.unknown_bytes", (8 + WARMUP) * MIB);
}

TEST(over_the_budget_the_probe_rests_and_no_block_seems_to_leak)
{
	const cJSON *report = record_loop(fx, "--heap off --ops off", WORKLOAD " --flood");

	assert_text(report, POOL ".status", "partial");
	assert_true(number(source(report, "device_tensor"), "rest_share") > 0.5);
	assert_figure(report, POOL ".peak_bytes", MIB);
	assert_no_finding(report, "out_of_memory");
	assert_figure(report, POOL ".devices.0.peak_allocated_bytes", (8 + 1) * MIB);
	assert_no_finding(report, "leak");
}

/* The driver loads the library before it looks for a GPU. */
TEST(nvidias_own_driver_loads_the_library_and_fails_as_it_would_without_it)
{
	const char *plain;

	if (run(fx, "test -e " DRIVER) != 0)
		skip_because("NVIDIA's driver library is not installed; that needs micromamba");
	if (run(fx, ": </dev/nvidiactl") == 0)
		skip_because("it is for a host without a GPU");
	plain = must(fx, STARTS_CUDA);
	assert_contains(
		text(source(record(fx, "--device-time --heap off -- " STARTS_CUDA), "device_time"),
		     "reason"),
		"CUPTI refused");
	assert_string_equal(fx->out, plain);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(blocks_and_kernels_are_exact_by_line_layer_and_type),
		IN_FIXTURE(after_a_late_attach_the_allocators_totals_take_in_older_blocks),
		IN_FIXTURE(over_the_budget_the_probe_rests_and_no_block_seems_to_leak),
		IN_FIXTURE(nvidias_own_driver_loads_the_library_and_fails_as_it_would_without_it),
	};

	return RUN_TESTS(tests);
}
