#include "analysis/devices/gpu_roofs.h"

#include <math.h>

#include "base/util.h"

/* FLOPs for each multiprocessor and cycle, by compute capability. */
static const struct {
	uint64_t capability;
	double fp32, fp16;
} rates[] = {
	{ 70, 128, 1024 }, { 75, 128, 1024 }, { 80, 128, 2048 },  { 86, 256, 1024 },
	{ 89, 256, 1024 }, { 90, 256, 4096 }, { 100, 256, 8192 },
};

struct gpu_roofs gpu_roofs_of(const typeof(((struct record *)0)->gpu_device) *device)
{
	double gigacycles = (double)device->multiprocessors * (double)device->clock_khz / 1e6;
	/* Memory moves data on both edges of its clock. */
	double gb_per_s = 2 * (double)device->memory_clock_khz * (double)device->bus_bits / 8 / 1e6;
	struct gpu_roofs roofs = { NAN, NAN, gb_per_s ?: NAN };

	for (size_t i = 0; gigacycles && i < ARRAY_SIZE(rates); i++) {
		if (rates[i].capability != device->capability)
			continue;
		roofs.fp32_gflops_per_s = gigacycles * rates[i].fp32;
		roofs.fp16_gflops_per_s = gigacycles * rates[i].fp16;
	}
	return roofs;
}
