/* How much work a call of a PyTorch operator is. docs/operators.md has the conventions. */
#pragma once

#include "frameworks/framework.h"

#define TORCH_MAX_TENSORS 12
#define TORCH_MAX_NUMBERS 12

struct torch_tensor {
	union tensor_word word;
	__u64 sizes[TENSOR_MAX_DIMENSIONS];
};

/* In the order of the operator's parameters. */
struct torch_inputs {
	struct torch_tensor tensors[TORCH_MAX_TENSORS];
	size_t tensor_count;
	uint64_t numbers[TORCH_MAX_NUMBERS];
};

struct torch_formula {
	const char *operators; /* without "aten::", each between blanks */
	/* Returns the elements of the output, or UINT64_MAX if the inputs do not fit it. */
	uint64_t (*count)(const struct torch_inputs *inputs, uint64_t factor, uint64_t *flops);
	uint64_t factor;
	enum op_work work;
	bool needs_numbers; /* its lists of integers and its flags */
};

/* NULL if there is none. An in-place operator has that of its twin. */
const struct torch_formula *torch_formula_of(const char *name);
void torch_formula_apply(const struct torch_formula *formula, const struct torch_inputs *inputs,
			 struct description *description);

bool torch_is_listed(const char *list, const char *name);
const char *torch_type_name(unsigned int type);
/* 0 for one that we do not know. */
unsigned int torch_type_bytes(unsigned int type);
