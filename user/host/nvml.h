/* NVIDIA's management library, which comes with the driver and is loaded at run time. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct nvml {
	void *library;
	vec(void *) devices;
};

/* Each is NAN if the device does not say. */
struct gpu_reading {
	double millijoules; /* since the driver was loaded */
	double busy_percent;
	double used_bytes;
};

/* Clean up even if it fails. */
int nvml_open(struct nvml *nvml, struct error *err);
/* Keeps those that a value of CUDA_VISIBLE_DEVICES lists, by index or UUID. NULL keeps all. */
void nvml_keep_visible(struct nvml *nvml, const char *list);
/* Such as "0: NVIDIA L4". The caller frees it. */
char *nvml_name(const struct nvml *nvml, size_t device);
struct gpu_reading nvml_read(const struct nvml *nvml, size_t device);
void nvml_cleanup(struct nvml *nvml);
