/*
 * Joins CPU samples to the calls around them by time, for what a stack cannot say. A boxed call's
 * frame does not name its operator, and the kernels that a model's compiler has generated pass no
 * probe. Those are one row among the operators, without which the others' shares would be too high.
 */
#pragma once

#include "analysis/operators/operators.h"
#include "runtimes/rules.h"

struct call_samples {
	struct marker marker;
	double fused_ns;
	struct table by_thread;
	struct table by_name; /* of an operator or a scope */
};

void call_samples_add(struct call_samples *samples, const struct dictionary *dictionary,
		      const struct record *record);
/* The operators must be finished. */
void call_samples_finish(const struct call_samples *samples, struct operators *operators,
			 struct dictionary *dictionary);
void call_samples_cleanup(struct call_samples *samples);
