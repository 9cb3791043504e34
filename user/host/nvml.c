#include "host/nvml.h"

#include <dlfcn.h>
#include <math.h>

#define LIBRARY "libnvidia-ml.so.1"
#define MEMORY_V2 0x02000028 /* the version and size of nvmlMemory_v2_t */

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

static bool is_listed(const struct nvml *nvml, size_t device, const char *list)
{
	scoped(memory) char *copy = xstrdup(list);
	scoped(memory) char *index = string_printf("%zu", device);
	char uuid[96] = "";

	ask(nvml, "nvmlDeviceGetUUID", nvml->devices.items[device], uuid, sizeof(uuid) - 1);
	for (char *rest = copy, *item; (item = strsep(&rest, ", "));) {
		if (strcmp(item, index) == 0 ||
		    (starts_with(item, "GPU-") && starts_with(uuid, item)))
			return true;
	}
	return false;
}

void nvml_keep_visible(struct nvml *nvml, const char *list)
{
	for (size_t i = nvml->devices.count; list && i-- > 0;) {
		if (!is_listed(nvml, i, list))
			vec_remove(&nvml->devices, i, 1);
	}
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
		uint64_t version, total, reserved, free, used;
	} memory = { MEMORY_V2 };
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
	/* Drivers before 510 have only the call that counts their own reserve as used. */
	if (ask(nvml, "nvmlDeviceGetMemoryInfo_v2", handle, &memory, 0))
		reading.used_bytes = (double)memory.used;
	else if (ask(nvml, "nvmlDeviceGetMemoryInfo", handle, &bytes, 0))
		reading.used_bytes = (double)bytes.used;
	return reading;
}

void nvml_cleanup(struct nvml *nvml)
{
	if (nvml->library)
		ask(nvml, "nvmlShutdown", NULL, NULL, 0);
	vec_free(&nvml->devices);
}
