/* Reads a finished capture once, and gives a profile of each container in it. */
#pragma once

#include "analysis/profile.h"

/* Each is empty for the processes that are in no container. */
struct container_labels {
	const char *id;
	char pod[256];
	char namespace[64];
};

typedef void by_container_visitor(void *context, const struct profile *profile,
				  const struct container_labels *container);

int by_container_read(const char *path, by_container_visitor *visit, void *context,
		      struct error *err);
