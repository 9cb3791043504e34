/* Operators' calls and durations, summed by name over every process. */
#pragma once

#include "capture/dictionary.h"
#include "capture/records.h"

struct operator_time {
	uint32_t name;
	enum status status;
	uint32_t reason; /* why it is partial */
	uint64_t calls;
	/* The durations below are of these, and unknown if there are none. */
	uint64_t timed_calls;
	uint64_t total_ns;
	uint64_t self_ns;
	uint64_t min_ns;
	uint64_t mean_ns;
	uint64_t p50_ns;
	uint64_t p99_ns;
	uint64_t max_ns;
};

struct operators {
	vec(struct operator_time) rows; /* by self time */
	uint64_t self_ns;
	uint64_t calls;
	struct table by_function; /* the name of the operator that each function is */
	struct table tallies;	  /* by name */
	uint32_t blanket_reason;
};

void operators_add(struct operators *operators, const struct record *record);
void operators_finish(struct operators *operators, struct dictionary *dictionary);

/* The name of the outermost operator that the stack is in, or 0. */
uint32_t operators_outermost(const struct operators *operators, const struct dictionary *dictionary,
			     uint32_t stack);
void operators_cleanup(struct operators *operators);
