#include "capture/source_id.h"

#include <string.h>

static const char *const names[SOURCE_IDS] = {
#define SOURCE(id, name, ops) name,
#include "capture/sources.def"
};

const char *source_id_name(enum source_id id)
{
	return names[id];
}

const char *source_id_option(enum source_id id)
{
	if (id == SOURCE_DEVICE || id == SOURCE_CUDA || id == SOURCE_NVML ||
	    id == SOURCE_DEVICE_TIME)
		return "gpu";
	if (id == SOURCE_SCHED || id == SOURCE_IO || id == SOURCE_PAGES || id == SOURCE_GC)
		return "hooks";
	if (id == SOURCE_COLLECTIVES)
		return "ops";
	return id == SOURCE_TENSOR || id == SOURCE_DEVICE_TENSOR ? "tensors" : names[id];
}

enum source_id source_id_named(const char *name)
{
	enum source_id id = 0;

	while (id < SOURCE_IDS && strcmp(names[id], name) != 0)
		id++;
	return id;
}
