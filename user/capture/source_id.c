#include "capture/source_id.h"

#include <string.h>

static const char *const names[SOURCE_IDS] = {
	[SOURCE_PROCESSES] = "processes",
	[SOURCE_CPU] = "cpu",
	[SOURCE_STACKS] = "stacks",
	[SOURCE_RESIDENT] = "resident",
	[SOURCE_TENSOR] = "tensor",
	[SOURCE_OPS] = "ops",
	[SOURCE_HEAP] = "heap",
	[SOURCE_CUSTOM] = "custom",
	[SOURCE_PAGES] = "pages",
	[SOURCE_LAYOUT] = "layout",
	[SOURCE_USAGE] = "usage",
	[SOURCE_MISSES] = "misses",
	[SOURCE_GC] = "gc",
	[SOURCE_SCHED] = "sched",
	[SOURCE_IO] = "io",
	[SOURCE_DEVICE] = "device",
	[SOURCE_GPU] = "gpu",
	[SOURCE_CUDA] = "cuda",
	[SOURCE_COUNTERS] = "counters",
	[SOURCE_THROTTLING] = "throttling",
	[SOURCE_PRESSURE] = "pressure",
	[SOURCE_RAPL] = "rapl",
	[SOURCE_NVML] = "nvml",
};

const char *source_id_name(enum source_id id)
{
	return names[id];
}

const char *source_id_option(enum source_id id)
{
	if (id == SOURCE_DEVICE || id == SOURCE_CUDA || id == SOURCE_NVML)
		return "gpu";
	return id == SOURCE_TENSOR ? "tensors" : names[id];
}

enum source_id source_id_named(const char *name)
{
	enum source_id id = 0;

	while (id < SOURCE_IDS && strcmp(names[id], name) != 0)
		id++;
	return id;
}
