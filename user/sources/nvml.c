/* Each NVIDIA GPU's energy, utilisation and memory, from the driver's own library. */
#include <dlfcn.h>

#include "sources/source.h"

#define LIBRARY "libnvidia-ml.so.1"

struct nvml_device {
	void *handle;
	uint32_t name;
	uint64_t millijoules;
	uint64_t read_ns; /* 0 until its energy has been read */
};

struct nvml_source {
	struct source base;
	void *library;
	vec(struct nvml_device) devices;
};

/* Each returns 0 on success, and takes at most three words. */
static bool ask(const struct nvml_source *nvml, const char *function, void *first, void *second,
		size_t third)
{
	int (*call)(void *, void *, size_t) = dlsym(nvml->library, function);

	return call && call(first, second, third) == 0;
}

static int nvml_load(struct source *source, struct error *err)
{
	struct nvml_source *nvml = (void *)source;
	unsigned int count = 0;

	nvml->library = dlopen(LIBRARY, RTLD_NOW);
	if (!nvml->library)
		return error_set(err, -ENODEV, "no " LIBRARY);
	if (!ask(nvml, "nvmlInit_v2", NULL, NULL, 0) ||
	    !ask(nvml, "nvmlDeviceGetCount_v2", &count, NULL, 0) || !count)
		return error_set(err, -ENODEV,
				 "no GPU answers " LIBRARY "; see what `nvidia-smi` says");
	for (size_t i = 0; i < count; i++) {
		struct nvml_device device = {};
		scoped(memory) char *name = NULL;
		char model[96] = "";

		if (!ask(nvml, "nvmlDeviceGetHandleByIndex_v2", (void *)i, &device.handle, 0))
			continue;
		ask(nvml, "nvmlDeviceGetName", device.handle, model, sizeof(model) - 1);
		name = string_printf("%zu: %s", i, model);
		device.name = source_string(source, name);
		vec_push(&nvml->devices, device);
	}
	return 0;
}

static void read_energy(struct nvml_source *nvml, struct nvml_device *device, uint64_t time_ns)
{
	uint64_t millijoules, rise;

	if (!ask(nvml, "nvmlDeviceGetTotalEnergyConsumption", device->handle, &millijoules, 0))
		return;
	rise = take_rise(millijoules, &device->millijoules);
	if (device->read_ns)
		source_write(&nvml->base, RECORD_READING, time_ns,
			     .reading = { QUANTITY_GPU_MICROJOULES, device->name, rise * 1000,
					  time_ns - device->read_ns });
	device->read_ns = time_ns;
}

static void nvml_flush(struct source *source, uint64_t time_ns)
{
	struct nvml_source *nvml = (void *)source;

	vec_for_each(device, &nvml->devices) {
		struct {
			uint64_t total, free, used;
		} bytes;
		struct {
			uint32_t kernels, memory;
		} percent;

		read_energy(nvml, device, time_ns);
		if (ask(nvml, "nvmlDeviceGetUtilizationRates", device->handle, &percent, 0))
			source_write(source, RECORD_READING, time_ns,
				     .reading = { QUANTITY_GPU_BUSY_PERCENT, device->name,
						  percent.kernels });
		if (ask(nvml, "nvmlDeviceGetMemoryInfo", device->handle, &bytes, 0))
			source_write(
				source, RECORD_READING, time_ns,
				.reading = { QUANTITY_GPU_USED_BYTES, device->name, bytes.used });
	}
}

static void nvml_set_active(struct source *source, bool active, uint64_t time_ns)
{
	vec_for_each(device, &((struct nvml_source *)source)->devices) {
		if (active)
			read_energy((void *)source, device, time_ns);
	}
}

static void nvml_destroy(struct source *source)
{
	struct nvml_source *nvml = (void *)source;

	if (nvml->library)
		ask(nvml, "nvmlShutdown", NULL, NULL, 0);
	vec_free(&nvml->devices);
}

const struct source_ops nvml_ops = {
	.name = "nvml",
	.flag = "gpu",
	.purpose = "the energy, utilisation and memory of NVIDIA's GPUs",
	.size_bytes = sizeof(struct nvml_source),
	.is_optional = true,
	.is_off = config_gpu_is_off,
	.load = nvml_load,
	.set_active = nvml_set_active,
	.flush = nvml_flush,
	.destroy = nvml_destroy,
};
