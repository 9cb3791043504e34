#include "support/gpu.h"

#define TOLERANCE 0.02
/* A smaller kernel's time differs by more than that from one run to the next. */
#define MIN_COMPARED_SHARE 0.05

void need_torch(struct fixture *fx)
{
	if (run(fx, "test -x " PYTHON) != 0)
		skip_because("this host's Python has no PyTorch");
}

void need_torch_on_gpu(struct fixture *fx)
{
	need_torch(fx);
	if (run(fx, ": </dev/nvidiactl") != 0)
		skip_because("there is no NVIDIA GPU");
	if (run(fx, PYTHON "-c 'import torch; exit(not torch.cuda.is_available())'") != 0)
		skip_because("this host's PyTorch cannot use the GPU");
}

const cJSON *torch_kernels(struct fixture *fx, const char *mode)
{
	must(fx, GPU_WORKLOAD " --mode %s --kernels torch-%s.json", mode, mode);
	return parse(fx, read_file(fx, fixture_keep(fx, string_printf("torch-%s.json", mode))));
}

/* torch.profiler's names have the return type and the parameters too. */
static bool is_same_name(const char *ours, const char *theirs)
{
	theirs += starts_with(theirs, "void ") ? strlen("void ") : 0;
	return starts_with(theirs, ours) && strchr("(", theirs[strlen(ours)]);
}

static double total_of(const cJSON *theirs, const char *name, const char *key)
{
	const cJSON *kernel;
	double total = 0;

	cJSON_ArrayForEach(kernel, theirs)
		total += !name || is_same_name(name, kernel->string) ? number(kernel, key) : 0;
	return total;
}

void assert_same_kernels(const cJSON *ours, const cJSON *theirs)
{
	double all_ns = total_of(theirs, NULL, "device_ns"), runs = 0, our_ns = 0;
	const cJSON *kernel;

	cJSON_ArrayForEach(kernel, ours) {
		const char *name = text(kernel, "name");
		double their_ns = total_of(theirs, name, "device_ns");

		if (cJSON_HasObjectItem(kernel, "kind") &&
		    strcmp(text(kernel, "kind"), "kernel") != 0)
			continue;
		print_message("%.0f runs, %.0f ns, against %.0f ns: %.100s\n",
			      number(kernel, "runs"), number(kernel, "device_ns"), their_ns, name);
		assert_figure(kernel, "runs", total_of(theirs, name, "runs"));
		if (their_ns >= all_ns * MIN_COMPARED_SHARE)
			assert_between(number(kernel, "device_ns") / their_ns, 1 - TOLERANCE,
				       1 + TOLERANCE);
		runs += number(kernel, "runs");
		our_ns += number(kernel, "device_ns");
	}
	assert_true(runs > 0);
	assert_int_equal(runs, total_of(theirs, NULL, "runs"));
	assert_between(our_ns / all_ns, 1 - TOLERANCE, 1 + TOLERANCE);
}
