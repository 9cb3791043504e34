/* The operators of an image, and their probe sites. Any thread may call these functions. */
#pragma once

#include "runtimes/runtime.h"

struct probe_candidate {
	const struct runtime *runtime;	   /* NULL for a function that --probe names */
	struct operator_function function; /* it owns its names */
	struct placed_function placed;	   /* empty until candidate_place() */
};

typedef vec(struct probe_candidate) candidate_vec;

candidate_vec candidates_find(struct image *image);
/* Finds the sites. If the arguments cannot be read at any, it empties the recipe's steps. */
const struct placed_function *candidate_place(struct probe_candidate *candidate,
					      struct image *image, bool may_use_hook_zone);
void candidates_cleanup(candidate_vec *candidates);
