/* The device and pinned pools, whose blocks the sources for GPU drivers and for CUDA tell of. */
#pragma once

#include "gpu_events.h"
#include "sources/source.h"

#define SCOPE_CUDA UINT64_MAX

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

/* Each does nothing if the source is left out. */
void device_allocate(struct source_context *context, const struct call_event *event,
		     struct device_handle handle, struct device_block block);
/* A handle that is its own scope frees all in that scope. */
void device_free(struct source_context *context, const struct call_event *event,
		 struct device_handle handle);
void device_close_file(struct source_context *context, const struct device_closed_event *event);
void device_note_partial(struct source_context *context, const char *reason);
/* The process's blocks can no longer be followed. */
void device_abandon(struct source_context *context, const struct process *process,
		    uint64_t time_ns);
