#include "sources/services.h"

extern const struct source_ops tasks_ops, cpu_ops, stacks_ops, resident_ops, tensor_ops,
	operators_ops, heap_ops, custom_ops, pages_ops, layout_ops, usage_ops, misses_ops, gc_ops,
	sched_ops, io_ops, device_ops, gpu_ops, cuda_ops, counters_ops, throttling_ops,
	pressure_ops, rapl_ops, nvml_ops;

/*
 * Reports list sources in this order too. Only these parts of it matter to a recording:
 *
 * - tasks is first. Its object has the maps that the others share. It attaches last, as a
 *   tracepoint runs its programs in order, and its program at an exit forgets the target.
 * - In a tick, resident finds growth before the pools look into it, and tensor does before heap.
 * - usage follows the pools, so that it finds the block that an event has just added.
 */
const struct source_ops *const source_registry[] = {
	&tasks_ops,    &cpu_ops,	&stacks_ops,   &resident_ops, &tensor_ops, &operators_ops,
	&heap_ops,     &custom_ops,	&pages_ops,    &layout_ops,   &usage_ops,  &misses_ops,
	&gc_ops,       &sched_ops,	&io_ops,       &device_ops,   &gpu_ops,	   &cuda_ops,
	&counters_ops, &throttling_ops, &pressure_ops, &rapl_ops,     &nvml_ops,
};

static_assert(ARRAY_SIZE(source_registry) == SOURCE_IDS, "each id needs its operations");
