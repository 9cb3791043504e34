/* The device and pinned pools, whose blocks the sources for GPU drivers and for CUDA tell of. */
#pragma once

#include "gpu_events.h"
#include "sources/source.h"

#define SCOPE_CUDA UINT64_MAX
#define SCOPE_CUDA_PHYSICAL (UINT64_MAX - 1)

struct device_handle {
	uint64_t scope; /* within which the handle is unique */
	uint64_t handle;
};

struct device_block {
	enum pool_kind pool;
	uint64_t size_bytes;
	uint32_t stack; /* or 0 */
	uint64_t file;	/* whose closing frees it, or 0 */
	uint64_t born_ns;
};

/* Each takes the calling source, and does nothing if the device source is left out. */
void device_allocate(struct source *source, const struct call_event *event,
		     struct device_handle handle, struct device_block block);
/* A handle that is its own scope frees all in that scope. */
void device_free(struct source *source, const struct call_event *event,
		 struct device_handle handle);
void device_close_file(struct source *source, const struct device_closed_event *event);
void device_add_caveat(struct source *source, const struct caveat *caveat);
#define device_caveat(source, ...) \
	device_add_caveat(source, &(struct caveat){ .code = __VA_ARGS__ })
/* The process's blocks can no longer be followed. */
void device_abandon(struct source *source, const struct process *process, uint64_t time_ns,
		    const struct caveat *reason);
