/* The most that an NVIDIA GPU can do, worked out from what its driver says of it. */
#pragma once

#include "capture/records.h"

/* Each is NAN if unknown. A part that NVIDIA has cut down, such as the H20, stays below them. */
struct gpu_roofs {
	double fp32_gflops_per_s;
	double fp16_gflops_per_s; /* dense, on its tensor cores */
	double gb_per_s;
};

struct gpu_roofs gpu_roofs_of(const typeof(((struct record *)0)->gpu_device) *device);
