/* The sources of events. A capture and `--without` know each by its name, so names never change. */
#pragma once

enum source_id {
	SOURCE_PROCESSES,
	SOURCE_CPU,
	SOURCE_STACKS,
	SOURCE_RESIDENT,
	SOURCE_TENSOR,
	SOURCE_OPS,
	SOURCE_HEAP,
	SOURCE_CUSTOM,
	SOURCE_PAGES,
	SOURCE_LAYOUT,
	SOURCE_USAGE,
	SOURCE_MISSES,
	SOURCE_GC,
	SOURCE_SCHED,
	SOURCE_IO,
	SOURCE_DEVICE,
	SOURCE_GPU,
	SOURCE_CUDA,
	SOURCE_COUNTERS,
	SOURCE_THROTTLING,
	SOURCE_PRESSURE,
	SOURCE_RAPL,
	SOURCE_NVML,
	SOURCE_IDS,
};

const char *source_id_name(enum source_id id);

/* The option that sets the source's mode, without its dashes. */
const char *source_id_option(enum source_id id);

/* Returns SOURCE_IDS if no source has that name. */
enum source_id source_id_named(const char *name);
