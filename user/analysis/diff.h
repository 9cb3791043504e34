/* What got slower or bigger between two profiles. Each topic says what of its own to compare. */
#pragma once

#include "analysis/diff_time.h"
#include "analysis/topics/describe.h"

struct diff {
	const struct profile *profiles[2]; /* by side */
	struct time_change time;
	double memory_change; /* of the peak of resident memory: after over before, less 1, or NAN
			       */

	struct document sides[2];
	struct document document;
};

/* title may be NULL. The diff must not move afterwards. */
void diff_make(struct diff *diff, const struct profile *before, const struct profile *after,
	       bool may_use_steps, const char *title);
void diff_cleanup(struct diff *diff);
