/* For the tests that need PyTorch on a real GPU. */
#pragma once

#include "support/reports.h"

#define GPU_WORKLOAD PYTHON ML "device_time.py"
#define GPU_MODES                            \
	{                                    \
		"eager", "compiled", "graph" \
	}

/* Each skips the test if the host lacks that. */
void need_torch(struct fixture *fx);
void need_torch_on_gpu(struct fixture *fx);

/* Runs the workload under torch.profiler, and returns {kernel: {runs, device_ns}}. */
const cJSON *torch_kernels(struct fixture *fx, const char *mode);
/* `ours` is a list of {name, runs, device_ns}, in which a row that has a kind may be a copy. */
void assert_same_kernels(const cJSON *ours, const cJSON *theirs);
