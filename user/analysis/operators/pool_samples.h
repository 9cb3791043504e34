/*
 * Work that an operator hands to a pool of threads, and that goes on after its call has returned.
 * A sample's stack says which operator it is for, and its time says which node of that operator.
 */
#pragma once

#include "analysis/operators/operators.h"

/* Zeroed, it has none. */
struct pool_samples {
	struct table by_operator; /* of each process */
	struct table by_node;	  /* a double: the time that followed its calls' starts */
};

void pool_samples_add(struct pool_samples *pool, uint32_t name, const struct record *sample);
void pool_samples_add_span(struct pool_samples *pool, const struct record *span);
/* Adds the time to the finished operators. One that no probe has seen gets a row of its own. */
void pool_samples_finish(const struct pool_samples *pool, struct operators *operators,
			 uint32_t reason);
void pool_samples_cleanup(struct pool_samples *pool);
