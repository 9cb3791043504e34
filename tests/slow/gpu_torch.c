/* PyTorch on a GPU. On a GPU host, it is whichever PyTorch that host has. */
#include "support/reports.h"

#define STEPS 20
#define OPTIONS "--ops exact --gpu exact --heap off"
#define WORKLOAD PYTHON ML "device_steps.py"

static void need_torch(struct fixture *fx)
{
	if (run(fx, "test -x " PYTHON) != 0)
		skip_because("this host's Python has no PyTorch");
}

TEST(pytorchs_operators_are_counted)
{
	need_torch(fx);
	assert_int_equal(number(op(record_loop(fx, OPTIONS, WORKLOAD), "aten::mm"), "calls"),
			 STEPS);
}

TEST(pytorchs_launches_and_copies_are_counted_on_a_real_gpu)
{
	const cJSON *report;

	need_torch(fx);
	if (run(fx, ": </dev/nvidiactl") != 0)
		skip_because("there is no NVIDIA GPU");
	if (run(fx, PYTHON "-c 'import torch; exit(not torch.cuda.is_available())'") != 0)
		skip_because("this host's PyTorch cannot use the GPU");
	report = record_loop(fx, OPTIONS, WORKLOAD);
	assert_int_equal(number(row(report, "gpu.copies", "direction", "host_to_device"), "bytes"),
			 STEPS * MIB);
	assert_int_equal(number(row(report, "gpu.copies", "direction", "device_to_host"), "bytes"),
			 STEPS * MIB);
	/* cuBLAS may split a product into a few kernels. */
	assert_between(list_total(report, "gpu.kernels", "launches"), STEPS, 4 * STEPS);
	assert_int_equal(list_total(report, "gpu.kernels", "errors"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(pytorchs_operators_are_counted),
		IN_FIXTURE(pytorchs_launches_and_copies_are_counted_on_a_real_gpu),
	};

	return RUN_TESTS(tests);
}
