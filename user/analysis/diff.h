/* What got slower or bigger between two profiles. Each topic says what of its own to compare. */
#pragma once

#include "analysis/diff_time.h"
#include "analysis/topics/describe.h"
#include "capture/files.h"

struct diff {
	const struct profile *profiles[2]; /* by side */
	struct time_change time;
	double memory_change; /* of the peak of resident memory: after over before, less 1, or NAN
			       */

	struct document sides[2];
	/* If the basis is steps: each capture from its first step to its last. Else zeroed. */
	struct profile step_profiles[2];
	struct document step_sides[2];
	struct document document;
};

/*
 * The arrays are by side. To compare steps, it reads each profile's files again. title may be NULL.
 * The diff must not move afterwards. Clean up even if it fails.
 */
int diff_make(struct diff *diff, const struct profile *const profiles[2],
	      struct capture_files *const files[2], bool may_use_steps, const char *title,
	      struct error *err);
void diff_cleanup(struct diff *diff);
