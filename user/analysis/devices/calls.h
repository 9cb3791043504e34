/* What the targets asked of files, of GPU drivers and of CUDA, summed by what was asked. */
#pragma once

#include "analysis/operators/operators.h"

struct call_sum {
	uint32_t key; /* within its list: a name, a variant, a stack or an operator */
	uint64_t calls;
	uint64_t errors;
	uint64_t total_ns;
	uint64_t max_ns;
	uint64_t bytes; /* of the calls that succeeded, like flops */
	uint64_t flops;
	uint64_t unsized;
};

typedef vec(struct call_sum) call_sum_vec;

struct call_group {
	struct call_sum sum;
	uint32_t subject;
	uint32_t name; /* 0 for a file, a kernel or a direction */
	uint32_t file_type;
	call_sum_vec parts; /* a file's by operation, and others' by variant */
	call_sum_vec sites; /* by time, like operators */
	call_sum_vec operators;
	bool has_scaled_sites;
};

struct calls {
	vec(const struct call_group *) groups[CALL_KINDS]; /* by time */
	struct call_sum totals[CALL_KINDS];

	struct table by_key;
	struct table parts;
	struct table sites;
};

void calls_add(struct calls *calls, const struct record *record);
void calls_finish(struct calls *calls, const struct operators *operators,
		  const struct dictionary *dictionary);
void calls_cleanup(struct calls *calls);

/* A part that had no calls is all zeros. */
const struct call_sum *call_group_part(const struct call_group *group, uint32_t key);
const struct call_sum *call_group_operation(const struct call_group *group,
					    const struct dictionary *dictionary, const char *name);
const char *file_type_name(uint32_t type);
