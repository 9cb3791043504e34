/* Time, work and tensors by layer, under the names of named_modules(). docs/layers.md has more. */
#pragma once

#include "analysis/operators/operators.h"

/* The modules of one name in like models, as each rank has. Its figures take in its children's. */
struct layer {
	struct layer *parent; /* NULL for a model */
	const struct layer *model;
	uint32_t name; /* its whole path, which for a model is empty */
	uint32_t class_name;
	uint32_t depth;
	double parameter_bytes; /* NAN if unknown, like flops */
	uint64_t forward_ns;
	double backward_ns;
	struct call_sums work;
	uint64_t tensor_bytes; /* the most that one process held at once */
	vec(struct layer *) children;
};

struct layers {
	struct table modules;	  /* by id */
	struct table by_name;	  /* struct layer */
	vec(struct layer *) rows; /* each before its children, and siblings by their time */
	double total_ns;
	double backward_ns;	  /* in layers */
	double other_backward_ns; /* in no layer, or in one that is not known */
	bool has_tensors;
};

void layers_add(struct layers *layers, const struct dictionary *dictionary,
		const struct record *record);
/* The operators must be finished. */
void layers_finish(struct layers *layers, const struct operators *operators,
		   struct dictionary *dictionary);
void layers_cleanup(struct layers *layers);

/* The row of a RECORD_LAYER's id, or NULL. */
const struct layer *layers_find(const struct layers *layers, uint64_t id);

/* The innermost layer, short of a model, that has over half of the operator's time; or NULL. */
const struct layer *layers_of_operator(const struct layers *layers, const struct operator_time *op);

static inline double layer_ns(const struct layer *layer)
{
	return (double)layer->forward_ns + layer->backward_ns;
}
