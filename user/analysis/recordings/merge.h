/* Several captures as one profile, aligned by their hosts' clocks. */
#pragma once

#include "analysis/profile.h"
#include "capture/files.h"

/*
 * A file of a directory that holds no recording is skipped, and gets its problem set. Clean up even
 * if it fails.
 */
int profile_load_files(struct profile *profile, struct capture_files *files,
		       struct profile_options options, struct error *err);
