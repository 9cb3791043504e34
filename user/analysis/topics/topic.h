/*
 * A topic is one subject of a report: its fields, the tables and sentences that show them, and what
 * `diff` compares. To add one, write its file in this folder and name it in list.def. Every format
 * then shows it.
 */
#pragma once

#include "analysis/tables/document.h"

enum scaling {
	AS_IT_IS,
	PER_STEP,      /* in a diff by step: from the first step to the last, over their number */
	ONLY_PER_STEP, /* as it is, and left out unless the diff is by step */
};

/* Rows of a diff. Those of one name are summed. */
struct measure {
	const char *rows;  /* a path, as a view's */
	const char *name;  /* a sentence about each */
	const char *value; /* the path of its figure */
	enum scaling scaling;
	bool is_by_the_second; /* it is recorded only as a total for each second */
};

/* A table of `opscope diff`. */
struct comparison {
	const char *name;
	const char *title;
	enum unit unit; /* UNIT_NS or UNIT_BYTES, which its keys then end with, or else any */
	const struct measure *measures;
	/*
	 * Its rows are single figures, which keep their order, and one that a side lacks is
	 * unknown. Otherwise the greatest change is first, and a row that a side's list lacks is 0
	 * there.
	 */
	bool is_of_figures;
	bool is_minor; /* text and Markdown have it only on request */
	enum rise rise;
};

#define MEASURES(...) ((const struct measure[]){ __VA_ARGS__, {} })

struct topic {
	const char *title;
	const struct view *views;
	struct comparison comparison; /* it may be zeroed */

	/*
	 * Puts the topic's fields in a document of a finished profile. It may be called many times,
	 * or never. root->context is the topic's state.
	 */
	void (*describe)(struct field *root, const struct profile *profile);

	/*
	 * A topic that sums records itself has a state, which begins zeroed. add() gets each record
	 * that --from, --to, --pid and --container leave, and cleanup() frees what the state points
	 * to. Each may be NULL.
	 */
	size_t state_bytes;
	void (*add)(void *state, const struct record *record);
	void (*cleanup)(void *state);
};

enum topic_id {
#define TOPIC(name) TOPIC_##name,
#include "analysis/topics/list.def"
#undef TOPIC
	TOPICS,
};

extern const struct topic *const topics[TOPICS];

/* One profile's. */
struct topic_states {
	void *of[TOPICS];
	enum topic_id listeners[TOPICS]; /* those that have add() */
	size_t listener_count;
};

void topic_states_init(struct topic_states *states);
void topic_states_add(struct topic_states *states, const struct record *record);
/* A zeroed one needs none. */
void topic_states_cleanup(struct topic_states *states);
