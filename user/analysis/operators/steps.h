/*
 * The repeating iteration, such as a token or a batch: its latency, and why some were slow. Steps
 * rest on what the user names, on a framework's marker, or on weights being used again.
 */
#pragma once

#include "analysis/operators/step_tracks.h"
#include "analysis/operators/step_weights.h"
#include "runtimes/rules.h"

struct steps {
	const char *wanted; /* a glob for the marker's name, or NULL to find one */
	bool is_wanted_end; /* its calls end steps, and are not steps themselves */

	/* Set by steps_finish(). */
	struct step_marker marker;
	uint64_t count;	     /* with a decoder's first and last passes, which are not timed */
	struct step_set all; /* it has no causes */
	const struct step_set *shown; /* NULL if there are no steps */
	uint64_t from_ns;	      /* the start of the first, and the end of the last */
	uint64_t to_ns;
	const struct table *by_thread; /* of the track that is shown, or NULL */
	struct slowest_steps slowest;
	const struct step_track *decoder; /* that generated tokens, or NULL */

	struct table tracks;
	const struct step_track *best; /* so far */
	struct step_weights weights;
	vec(struct step_event) events; /* the latest */
	uint64_t dropped_until_ns;     /* the time of the last event that no longer is among them */
	byte_vec roles;		       /* enum name_role, by name */
	struct table ranks;	       /* by process, for those that have one */
	struct table threads;	       /* what their stacks have shown */
	struct table passes;	       /* a decoder's latest, by thread and weights */
	struct marker stack_marker;
};

void steps_add(struct steps *steps, const struct call_tree *tree,
	       const struct dictionary *dictionary, const struct record *record);
void steps_finish(struct steps *steps);
void steps_cleanup(struct steps *steps);
