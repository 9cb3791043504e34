/* Several captures as one profile, aligned by their hosts' clocks. */
#pragma once

#include "analysis/profile.h"

/* A directory stands for the captures in it. Clean up even if it fails. */
int profile_load_paths(struct profile *profile, const char *const *paths, size_t count,
		       struct profile_options options, struct error *err);
