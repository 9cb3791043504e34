/* What the ioctls of GPU drivers are called, and which of them make and free memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "gpu_events.h"
#include "pool_kind.h"

enum memory_effect {
	EFFECT_NONE,
	EFFECT_ALLOCATES,
	EFFECT_FREES,
};

struct command_meaning {
	const char *name; /* NULL if it is unknown */
	bool has_failed;
	bool is_undecoded; /* it may have allocated, by a layout that we do not know */
	enum memory_effect effect;
	enum pool_kind pool;
	uint64_t scope; /* the handle is unique in it, and is freed with it */
	uint64_t handle;
	uint64_t size_bytes;
};

/* vendor is the name of a DRM device's driver, such as "amdgpu". Others have none. */
struct command_meaning gpu_command_decode(const struct ioctl_event *event, const char *vendor);
bool gpu_command_can_allocate(enum gpu_driver driver, const char *vendor, uint8_t number);
