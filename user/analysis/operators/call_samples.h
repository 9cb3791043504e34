/*
 * Joins CPU samples to the calls around them by time, for what no probe and no stack says alone:
 * the operator of a boxed call, and the work that passed no probe. That work becomes rows among
 * the operators, without which the others' shares would be too high.
 */
#pragma once

#include "analysis/operators/operators.h"
#include "analysis/operators/pool_samples.h"
#include "analysis/tasks.h"
#include "runtimes/rules.h"

struct call_samples {
	struct marker marker;
	struct stack_memo callees; /* enum callee */
	struct table names;	   /* by stack: the operator that the rules give it, or 0 */
	struct table kernels;	   /* the time of those that pass no probe, by stack */
	struct table by_thread;
	struct table thread_ns; /* how much of each thread's samples was taken in */
	struct table by_name;	/* of an operator or a scope */
	struct table processes; /* its keys are those that have made a call */
	struct pool_samples pool;
};

void call_samples_add(struct call_samples *samples, struct dictionary *dictionary,
		      const struct record *record);
/* The operators must be finished. */
void call_samples_finish(struct call_samples *samples, struct operators *operators,
			 const struct tasks *tasks, struct dictionary *dictionary);
void call_samples_cleanup(struct call_samples *samples);
