/* Finds the weights whose use begins a pass of a model. Each layer has its own, so none is a pass.
 */
#pragma once

#include "analysis/operators/call_tree.h"

struct weights_use {
	uint64_t uses;
	uint64_t first_ns; /* when its first call began */
	uint64_t last_ns;  /* when its last call ended, before the one that has just been added */
	uint64_t end_ns;
	bool begins_pass; /* known from its second use */
};

struct step_weights {
	struct table uses;	/* by process, operator and weights */
	struct table operators; /* by process and operator */
};

/* The record is a call with weights. The result is valid until the next is added. */
const struct weights_use *step_weights_add(struct step_weights *weights,
					   const struct record *record);
void step_weights_cleanup(struct step_weights *weights);
