/* What CPU samples add to operators: the Python lines that call each, and the time outside them. */
#pragma once

#include "analysis/operators/operators.h"
#include "analysis/stacks/cpu.h"

/* Where time outside of operators goes. The first that fits a stack is taken. */
enum outside_kind {
	OUTSIDE_LOADING,
	OUTSIDE_COMPILING,
	OUTSIDE_COMPILED,
	OUTSIDE_TORCHSCRIPT,
	OUTSIDE_WORKERS,
	OUTSIDE_AUTOGRAD,
	OUTSIDE_OTHER,
	OUTSIDE_KINDS,
};

struct outside {
	bool is_known; /* a library was sampled whose operators all show in stacks */
	uint64_t sampled_ns;
	uint64_t kind_ns[OUTSIDE_KINDS];
	place_time_vec functions; /* but for loading, and the workers that operators hand work to */
};

void operator_samples_add(struct operators *operators, struct outside *outside,
			  const struct cpu_profile *cpu, const struct dictionary *dictionary);

/* Sums an operator's time by the Python lines around a call. The second gives the rows those sums.
 */
void operator_callers_add(struct table *callers, const struct dictionary *dictionary, uint32_t name,
			  uint32_t call, uint64_t sampled_ns);
void operator_callers_list(const struct table *callers, struct operators *operators);

const char *outside_kind_name(enum outside_kind kind);
