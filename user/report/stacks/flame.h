/* Stacks weighed by one metric, and merged into a tree of what a flame graph shows of each frame.
 */
#pragma once

#include "report/report.h"

/* Beside enum frame_kind, in a flame's frames. */
enum {
	FRAME_OPERATOR = FRAME_INTERPRETER + 1,
	FRAME_OWN_PYTHON,
};

struct flame_node {
	uint64_t self[2]; /* of this profile, and of one to compare it with */
};

/* The nodes are the stacks of `shown`, in which a caller comes before its callees. */
struct flame {
	bool names_operators; /* as their runtime does; for a page, where a name can hold ; too */
	struct dictionary shown;
	vec(struct flame_node) nodes;
};

enum status metric_status(const struct profile *profile, enum metric metric, enum pool_kind pool);
/* Fails with the reason if the metric's source measured nothing. */
int metric_check(const struct profile *profile, const struct report_options *options,
		 struct error *err);
weighted_stack_vec metric_stacks(const struct profile *profile, enum metric metric,
				 enum pool_kind pool);

static inline bool metric_is_time(enum metric metric)
{
	return metric == METRIC_CPU || metric == METRIC_WAIT;
}

/* Zeroed, a flame is empty. side indexes `self`, and each weight is multiplied by scale. */
void flame_add(struct flame *flame, int side, const struct profile *profile, enum metric metric,
	       enum pool_kind pool, double scale);
/* A line for each stack, root first. With both sides, the second's weight comes first. */
void flame_write_folded(FILE *out, const struct flame *flame, const struct report_options *options,
			bool has_both);
void flame_cleanup(struct flame *flame);
