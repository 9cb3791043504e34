/* What got slower or bigger between two profiles. Each topic says what of its own to compare. */
#pragma once

#include "analysis/topics/describe.h"

enum diff_side {
	AFTER,
	BEFORE,
};

struct diff {
	const struct profile *profiles[2];
	bool is_per_step;
	const char *why_whole; /* if it is not */
	bool is_arbitrary; /* it is of elapsed times that say only how long each was recorded for */
	double scales[2];  /* to multiply each side's times by */
	/* After over before, less 1, or NAN. The time is a mean step's, or else the whole run's. */
	double time_change;
	double memory_change; /* of the peak of resident memory */

	struct document sides[2];
	struct document document;
};

/* title may be NULL. The diff must not move afterwards. */
void diff_make(struct diff *diff, const struct profile *before, const struct profile *after,
	       bool may_use_steps, const char *title);
void diff_cleanup(struct diff *diff);
