/* Each NVIDIA GPU's energy, utilisation and memory. */
#include "host/nvml.h"

#include "sources/source.h"

struct watched_gpu {
	uint32_t name;
	double millijoules;
};

struct nvml_source {
	struct source base;
	struct nvml nvml;
	vec(struct watched_gpu) gpus;
	uint64_t read_ns;
};

static int nvml_load(struct source *source, struct error *err)
{
	int result = nvml_open(&((struct nvml_source *)source)->nvml, err);

	if (result)
		source_caveat(source, CAVEAT_NO_NVML, .message = err->text);
	return result;
}

static void nvml_set_active(struct source *source, bool active, uint64_t time_ns)
{
	struct nvml_source *watch = (void *)source;

	for (size_t i = 0; active && i < watch->nvml.devices.count; i++) {
		scoped(memory) char *name = nvml_name(&watch->nvml, i);

		vec_push(&watch->gpus,
			 { source_string(source, name), nvml_read(&watch->nvml, i).millijoules });
		watch->read_ns = now_ns();
	}
}

static void write_reading(struct source *source, uint64_t time_ns, enum quantity quantity,
			  uint32_t name, double value, uint64_t measured_ns)
{
	if (value >= 0)
		source_write(source, RECORD_READING, time_ns, 0,
			     .reading = { .quantity = quantity,
					  .subject = name,
					  .value = (uint64_t)value,
					  .measured_ns = measured_ns });
}

static void nvml_flush(struct source *source, uint64_t time_ns)
{
	struct nvml_source *watch = (void *)source;
	uint64_t measured_ns = take_delta(now_ns(), &watch->read_ns);

	vec_for_each(gpu, &watch->gpus) {
		struct gpu_reading reading = nvml_read(&watch->nvml, gpu - watch->gpus.items);

		write_reading(source, time_ns, QUANTITY_GPU_MICROJOULES, gpu->name,
			      (reading.millijoules - gpu->millijoules) * 1000, measured_ns);
		write_reading(source, time_ns, QUANTITY_GPU_BUSY_PERCENT, gpu->name,
			      reading.busy_percent, 0);
		write_reading(source, time_ns, QUANTITY_GPU_USED_BYTES, gpu->name,
			      reading.used_bytes, 0);
		gpu->millijoules = reading.millijoules;
	}
}

static void nvml_destroy(struct source *source)
{
	nvml_cleanup(&((struct nvml_source *)source)->nvml);
	vec_free(&((struct nvml_source *)source)->gpus);
}

const struct source_ops nvml_ops = {
	.purpose = "the energy, utilisation and memory of NVIDIA's GPUs",
	.size_bytes = sizeof(struct nvml_source),
	.is_optional = true,
	.load = nvml_load,
	.set_active = nvml_set_active,
	.flush = nvml_flush,
	.destroy = nvml_destroy,
};
