#include "host/nvml.h"

#include <dlfcn.h>
#include <math.h>

#define LIBRARY "libnvidia-ml.so.1"

/* Each of NVML's functions returns 0 on success, and takes at most three words. */
static bool ask(const struct nvml *nvml, const char *function, void *first, void *second,
		size_t third)
{
	int (*call)(void *, void *, size_t) = dlsym(nvml->library, function);

	return call && call(first, second, third) == 0;
}

int nvml_open(struct nvml *nvml, struct error *err)
{
	unsigned int count = 0;
	void *device;

	nvml->library = dlopen(LIBRARY, RTLD_NOW);
	if (!nvml->library)
		return error_set(err, -ENODEV, "no " LIBRARY);
	if (ask(nvml, "nvmlInit_v2", NULL, NULL, 0))
		ask(nvml, "nvmlDeviceGetCount_v2", &count, NULL, 0);
	for (size_t i = 0; i < count; i++) {
		if (ask(nvml, "nvmlDeviceGetHandleByIndex_v2", (void *)i, &device, 0))
			vec_push(&nvml->devices, device);
	}
	if (nvml->devices.count)
		return 0;
	return error_set(err, -ENODEV, "no GPU answers " LIBRARY "; see what `nvidia-smi` says");
}

char *nvml_name(const struct nvml *nvml, size_t device)
{
	char model[96] = "";

	ask(nvml, "nvmlDeviceGetName", nvml->devices.items[device], model, sizeof(model) - 1);
	return string_printf("%zu: %s", device, model);
}

struct gpu_reading nvml_read(const struct nvml *nvml, size_t device)
{
	void *handle = nvml->devices.items[device];
	struct gpu_reading reading = { NAN, NAN, NAN };
	uint64_t millijoules = 0;
	struct {
		uint64_t total, free, used;
	} bytes = {};
	struct {
		uint32_t kernels, memory;
	} percent = {};

	if (ask(nvml, "nvmlDeviceGetTotalEnergyConsumption", handle, &millijoules, 0))
		reading.millijoules = (double)millijoules;
	if (ask(nvml, "nvmlDeviceGetUtilizationRates", handle, &percent, 0))
		reading.busy_percent = percent.kernels;
	if (ask(nvml, "nvmlDeviceGetMemoryInfo", handle, &bytes, 0))
		reading.used_bytes = (double)bytes.used;
	return reading;
}

void nvml_cleanup(struct nvml *nvml)
{
	if (nvml->library)
		ask(nvml, "nvmlShutdown", NULL, NULL, 0);
	vec_free(&nvml->devices);
}
