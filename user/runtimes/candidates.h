/* The operators of an image, and their sites. It touches only the image, so any thread can do it.
 */
#pragma once

#include "runtimes/runtime.h"

struct probe_candidate {
	const struct runtime *runtime;
	struct operator_function function; /* with names of its own */
	struct placed_function placed;	   /* empty until it is asked for */
};

typedef vec(struct probe_candidate) candidate_vec;

candidate_vec candidates_find(struct image *image);
const struct placed_function *candidate_place(struct probe_candidate *candidate,
					      struct image *image, bool may_use_hook_zone);
void candidates_cleanup(candidate_vec *candidates);
