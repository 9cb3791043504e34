/* What got slower or bigger between two profiles. */
#pragma once

#include "analysis/profile.h"

enum diff_part {
	DIFF_TOTALS,
	DIFF_OPERATORS,
	DIFF_FUNCTIONS,
	DIFF_WAITS,
	DIFF_MEMORY, /* in bytes, where the rest are in nanoseconds */
	DIFF_PARTS,
};

enum diff_side {
	AFTER,
	BEFORE,
};

struct diff_row {
	const char *name;
	double values[2]; /* by side; NAN where it was not measured */
	enum status status;
};

struct diff {
	const struct profile *profiles[2];
	bool is_per_step;
	double scales[2]; /* of times */
	vec(const struct diff_row *)
		rows[DIFF_PARTS]; /* the greatest change first, but for totals */
	/* After over before, less 1, or NAN: of a step's mean time or else the run's, and of peak
	 * resident memory. */
	double time_change;
	double memory_change;

	struct table by_name[DIFF_PARTS];
};

void diff_make(struct diff *diff, const struct profile *before, const struct profile *after,
	       bool may_use_steps);
void diff_cleanup(struct diff *diff);
