/* Reads a finished capture once, and gives a profile of each container in it. */
#pragma once

#include "analysis/profile.h"

/* Each is empty for the processes that are in no container. */
struct tenancy {
	const char *container;
	char pod[256];
	char namespace[64];
};

typedef void harvest_visitor(void *context, const struct profile *profile,
			     const struct tenancy *tenancy);

int harvest(const char *path, harvest_visitor *visit, void *context, struct error *err);
