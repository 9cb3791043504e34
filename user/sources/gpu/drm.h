/* What sysfs and procfs say of DRM devices: their drivers, and each client's use of engines. */
#pragma once

#include <sys/types.h>

#include "base/table.h"
#include "base/vec.h"

struct drm_vendor {
	char name[32]; /* empty if it is unknown */
};

/* node is the device's directory in sysfs. */
struct drm_vendor drm_vendor_of(const char *node);

typedef void drm_engine_visitor(void *context, const char *engine, uint64_t busy_ns,
				uint64_t measured_ns);

/*
 * Visits each engine of an fdinfo file's client with its rise since it was last seen. seen keeps
 * that, by client, as descriptors can share one. Where one name stands for several engines, the
 * rise is their mean.
 */
void drm_read_engines(struct table *seen, const char *fdinfo, uint64_t time_ns,
		      drm_engine_visitor *visit, void *context);
