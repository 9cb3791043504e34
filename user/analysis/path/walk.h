/* Follows the waits from a leading thread, and gives each moment to one piece of the path. */
#pragma once

#include "analysis/coverage.h"
#include "analysis/path/path.h"
#include "analysis/path/stack_facts.h"

struct walk {
	struct profile *profile;
	struct stack_facts *facts;
	struct history *lead;
	bool fills_timeline;

	struct table pieces; /* a uint64_t of time, by struct piece_key */
	uint64_t collections;
	uint64_t max_collection_ns;

	struct table runs;
	const rest_vec *rests; /* of the scheduler's hooks */
	span_vec serving;      /* when other threads of the lead's server were at work */
	struct table slice_names;
	struct slice_in_progress {
		const struct history *history;
		enum path_kind kind;
		uint64_t start_ns;
		uint64_t end_ns;
	} slice;
};

/*
 * Set the first four members. From the lead's end on, the walk goes on with `root`, the command's
 * main thread, which may be NULL. The pieces then add up to the profile's duration.
 */
void walk_run(struct walk *walk, struct history *root);
void walk_cleanup(struct walk *walk);
