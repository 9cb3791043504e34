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
	uint64_t self[2]; /* of this profile, and of its baseline */
};

/* The nodes are the stacks of `shown`, in which a caller comes before its callees. */
struct flame {
	bool names_operators; /* as their runtime does; for a page, where a name can hold ; too */
	struct dictionary shown;
	vec(struct flame_node) nodes;
};

/* Of a diff, the worse of its two sides'. */
enum status metric_status(const struct document *document, enum metric metric, enum pool_kind pool);
/* Fails with the reason if the metric's source measured nothing. */
int metric_check(const struct document *document, const struct report_options *options,
		 struct error *err);
weighted_stack_vec metric_stacks(const struct profile *profile, enum metric metric,
				 enum pool_kind pool);

static inline bool metric_is_time(enum metric metric)
{
	return metric == METRIC_CPU || metric == METRIC_WAIT || metric == METRIC_DEVICE;
}

/* Fills a zeroed flame from the document's profile, and from its baseline if it has one. */
void flame_fill(struct flame *flame, const struct document *document, enum metric metric,
		enum pool_kind pool);
/* A line for each stack, root first. With both sides, the second's weight comes first. */
void flame_write_folded(FILE *out, const struct flame *flame, const struct report_options *options,
			bool has_both);
void flame_cleanup(struct flame *flame);
