/* How much work a call of a PyTorch operator is. docs/operators.md has the conventions. */
#pragma once

#include "runtimes/runtime.h"

#define TORCH_LIBRARY "libtorch_cpu"
#define TORCH_NAMESPACE "aten::"
#define TORCH_DIMENSIONS_TO_ELEMENTS 96 /* in a TensorImpl */
#define TORCH_MAX_TENSORS 12
#define TORCH_MAX_NUMBERS 20

enum torch_layout {
	LAYOUT_DENSE,
	LAYOUT_SPARSE,
	/* Its sizes say nothing of what is computed: it is on the meta device, or wraps another. */
	LAYOUT_OTHER,
	LAYOUT_SIZELESS,
};

struct torch_tensor {
	union tensor_word word;
	__u64 sizes[TENSOR_MAX_DIMENSIONS];
	enum torch_layout layout;
	uint64_t stored_elements; /* fewer than its sizes say if it is expanded or sparse */
};

/* In the order of the operator's parameters. */
struct torch_inputs {
	struct torch_tensor tensors[TORCH_MAX_TENSORS];
	size_t tensor_count;
	bool lacks_sizes; /* of any tensor */
	uint64_t numbers[TORCH_MAX_NUMBERS];
};

/* Which of an operator's other parameters its formula needs. */
enum torch_numbers {
	NUMBERS_NONE,
	NUMBERS_ALL,	     /* its integers, its flags, and three numbers for each list */
	NUMBERS_OUTPUT_MASK, /* which gradients are wanted, a byte each */
	NUMBERS_CAUSAL_FLAG, /* in every attention, the first flag after the rate of dropout */
};

struct torch_count;

struct torch_formula {
	const char *operators; /* without "aten::", each between blanks */
	/* Is given factor. Returns false if the inputs do not fit. NULL if only work is known. */
	bool (*count)(const struct torch_inputs *inputs, uint64_t factor,
		      struct torch_count *count);
	uint64_t factor; /* FLOPs an element, or whatever else count says that it is */
	enum op_work work;
	enum torch_numbers numbers;
	bool reads_part; /* of its first input, and not the whole */
};

/* NULL if there is none. An in-place operator, such as add_, has the formula of add. */
const struct torch_formula *torch_formula_of(const char *name);
/* The same, but one that only touches metadata has a formula too. */
const struct torch_formula *torch_formula_for(const char *name);
/* Whether it only makes a view or an empty tensor, or reads a property. */
bool torch_is_metadata(const char *name);
/* Describes a call whose remaining words are tensors. formula may be NULL. */
void torch_describe_stack(struct call_words *call, const struct torch_formula *formula,
			  struct description *description);
/* Sets the description's FLOPs and bytes, and returns what is known of them. */
enum op_work torch_formula_apply(const struct torch_formula *formula,
				 const struct torch_inputs *inputs,
				 struct description *description);

/* The product of its sizes, or 0 for an absent tensor. */
uint64_t torch_elements_of(const struct torch_tensor *tensor);
/* Sets the offsets within a tensor, if the image is a libc10 that gives them away. */
void torch_learn_tensors(struct image *image, struct recipe_offsets *offsets);
/* Of the first parameter in a demangled list of them. */
size_t torch_parameter_length(const char *text);
bool torch_is_listed(const char *list, const char *name);
const char *torch_type_name(unsigned int type);
/* 0 for a type that is not known. */
unsigned int torch_type_bytes(unsigned int type);
