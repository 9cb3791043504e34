/*
 * The libraries that a launched command is given when asked. Each is written to a file that stays,
 * since a command that outlives opscope would otherwise print an error at each exec.
 */
#pragma once

#include "base/error.h"

enum injected_library {
	INJECTED_SAMPLER,
	INJECTED_NVTX,
	INJECTED_DEVICE_TIME,
};

/* Gives its path, which the caller frees. */
int injected_install(enum injected_library library, char **path, struct error *err);
