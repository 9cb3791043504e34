/*
 * A track is the steps that one marker would give. A capture is read once, so every marker that has
 * evidence for it gets a track, and the best is chosen at the end.
 */
#pragma once

#include "analysis/operators/gauges.h"
#include "analysis/operators/step_set.h"

/* What marks the steps, from the strongest evidence to the weakest. */
enum step_kind {
	STEP_NAMED,
	STEP_OPTIMIZER,
	STEP_DECODED_TOKEN,   /* a call that takes a batch of one token */
	STEP_GENERATED_TOKEN, /* a decoder's pass, in a loop that generates */
	STEP_GRAPH_RUN,
	STEP_WEIGHTS,
	STEP_LOADER,
};

struct step_marker {
	uint64_t process; /* 0 if there is none */
	uint32_t tid;	  /* that took most of the steps, or 0 if no thread did */
	uint32_t name;
	uint32_t shape; /* 0 for any */
	enum step_kind kind;
	bool is_whole_step; /* its call is the step, and not just a point in it */
	bool is_cut;	    /* the budget moved its probes to windows, so steps are missing */
};

/* The steps that one thread has ended. */
struct thread_steps {
	uint64_t count;
	uint64_t from_ns; /* the start of the first and the end of the last, by its host's clock */
	uint64_t to_ns;
};

struct step_track {
	struct step_marker marker;
	uint32_t rank;
	bool is_of_worker; /* a data loader's */
	bool is_proven;	   /* for a decoder: a sample between two tokens was in a generating loop */
	uint64_t first_ns; /* when its marker's first call began */
	uint64_t seen_ns;  /* when its last ended, even in a window */
	uint64_t end_ns;   /* when the step under way began, or 0 */
	uint64_t from_ns;  /* the start of its first step, and the end of its last */
	uint64_t to_ns;
	struct step_set all;
	struct step_set undisturbed; /* those that probes hardly slowed */
	struct table by_thread;	     /* struct thread_steps, by process and tid */
	struct token_rate prompt;    /* of a decoder, like the next */
	struct token_rate generation;
};

/* It has no padding, as it is a key. Calls of all processes or names share a track that has 0. */
struct track_key {
	uint64_t process;
	uint32_t kind;
	uint32_t name;
	uint32_t weights;
	uint32_t is_of_worker;
};

/* Returns NULL if it is new and there are too many. first_ns is when the call began. */
struct step_track *step_track_get(struct table *tracks, struct track_key key, uint32_t rank,
				  uint64_t first_ns);
/* The budget has moved this operator of the process to windows. */
void step_tracks_cut(struct table *tracks, uint64_t process, uint32_t name);
/* Whether a has the better claim to be the job's steps. b may be NULL. */
bool step_track_is_better(const struct step_track *a, const struct step_track *b);
void step_tracks_cleanup(struct table *tracks);

/* Named, framework or weights. */
const char *step_source_name(enum step_kind kind);
