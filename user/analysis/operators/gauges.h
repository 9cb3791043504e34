/* What single calls carry: a program's counters, and the tokens of llama.cpp's batches. */
#pragma once

#include "analysis/operators/operators.h"

#define COUNTER_MAX_POINTS 1024

struct counter_point {
	uint64_t time_ns;
	double value;
};

struct counter {
	uint32_t name;
	uint64_t updates;
	double least;
	double most;
	struct counter_point last;
	vec(struct counter_point) points; /* every stride-th update */
	uint64_t stride;
};

/* The first batch pays for paging the weights in, so it counts only if it is the only one. */
struct token_rate {
	uint64_t batches;
	uint64_t tokens;
	uint64_t total_ns;
	uint64_t first_tokens;
	uint64_t first_ns;
	uint64_t untimed_batches; /* beside the others; their ends were not seen */
	uint64_t untimed_tokens;
};

struct gauges {
	struct table counters;	  /* by name */
	struct table batch_calls; /* how many went into the rates, by the function's name */
	struct table unfinished;  /* the pieces of a batch so far, by thread */
	struct token_rate prompt;
	struct token_rate generation; /* batches of one token for each sequence */
	bool has_many_sequences;      /* so a prompt's batch may hold the next tokens of others */
};

void gauges_add(struct gauges *gauges, const struct call_tree *tree, const struct record *record);
void gauges_cleanup(struct gauges *gauges);

/* Partial unless every call that takes a batch, or a piece of one, went into the rates. */
enum status gauges_tokens_status(const struct gauges *gauges, const struct operators *operators);

void token_rate_add(struct token_rate *rate, uint64_t tokens, uint64_t duration_ns);
/* NAN if there was no batch. */
double token_rate_per_s(const struct token_rate *rate);
