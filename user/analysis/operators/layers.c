#include "analysis/operators/layers.h"

#include <math.h>

#include "analysis/stacks/folding.h"

/* Deeper than the recorder nests them. A forged capture's parents may form a circle. */
#define MAX_DEPTH 64
#define ACCUMULATES "torch::autograd::AccumulateGrad"

/* One object of one process. */
struct module {
	struct module *parent;
	uint64_t process;
	uint32_t name;
	uint32_t class_name;
	uint64_t parameter_bytes; /* plus one */
	uint64_t sampled_ns;	  /* its own */
	uint64_t live_bytes;	  /* with its children's, like the next */
	uint64_t peak_bytes;
	struct layer *row;
};

static struct module *module_of(struct layers *layers, uint64_t id)
{
	return id ? table_get(&layers->modules, &id, struct module) : NULL;
}

static void hold(struct module *module, uint64_t added_bytes, uint64_t freed_bytes)
{
	for (int depth = 0; module && depth < MAX_DEPTH; depth++, module = module->parent) {
		module->live_bytes += added_bytes;
		module->live_bytes -= MIN(freed_bytes, module->live_bytes);
		module->peak_bytes = MAX(module->peak_bytes, module->live_bytes);
	}
}

static void describe_module(struct layers *layers, const struct record *record)
{
	struct module *module = module_of(layers, record->layer.id);
	struct module *parent = module_of(layers, record->layer.parent);

	if (!module)
		return;
	if (!module->parent)
		hold(parent, module->live_bytes, 0);
	module->parent = parent;
	module->process = record->process;
	module->name = record->layer.name;
	module->class_name = record->layer.class_name;
	module->parameter_bytes = record->layer.parameter_bytes;
}

static bool is_in_profiler(const struct dictionary *dictionary, uint32_t stack)
{
	return strcmp(dictionary_string(dictionary, dictionary_top(dictionary, stack)->function),
		      FRAME_PROFILER) == 0;
}

void layers_add(struct layers *layers, const struct dictionary *dictionary,
		const struct record *record)
{
	bool is_tensor = (record->type == RECORD_ALLOC || record->type == RECORD_FREE) &&
			 record->block.pool == POOL_TENSOR && record->block.layer;

	if (record->type == RECORD_LAYER) {
		describe_module(layers, record);
	} else if (record->type == RECORD_SAMPLE && record->sample.layer &&
		   !is_in_profiler(dictionary, record->sample.stack)) {
		module_of(layers, record->sample.layer)->sampled_ns += record->sample.weight_ns;
	} else if (is_tensor) {
		layers->has_tensors = true;
		hold(module_of(layers, record->block.layer),
		     record->type == RECORD_ALLOC ? record->block.size_bytes : 0,
		     record->type == RECORD_FREE ? record->block.size_bytes : 0);
	} else if (record->type == RECORD_EPOCH_START && record->epoch.pool == POOL_TENSOR) {
		table_for_each(struct module, module, &layers->modules) {
			if (module->process == record->process)
				module->live_bytes = 0;
		}
	}
}

static uint32_t path_of(struct dictionary *dictionary, const struct layer *parent, uint32_t name)
{
	scoped(memory) char *path =
		concat(dictionary_string(dictionary, parent->name), parent->parent ? "." : "",
		       dictionary_string(dictionary, name), NULL);

	return dictionary_add_string(dictionary, path);
}

/* Models are alike if they have one class and as many bytes of parameters. */
/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_DEPTH deep */
static struct layer *row_of(struct layers *layers, struct module *module,
			    struct dictionary *dictionary, int depth)
{
	struct layer *parent, *row;

	if (module->row || !module->class_name || depth == MAX_DEPTH)
		return module->row;
	parent = module->parent ? row_of(layers, module->parent, dictionary, depth + 1) : NULL;
	if (module->parent && (!parent || parent->depth == MAX_DEPTH))
		return NULL;
	row = table_get(&layers->by_name,
			(&(uint64_t[]){ (uintptr_t)parent, module->class_name,
					parent ? module->name : module->parameter_bytes }),
			struct layer);
	if (!row->model) {
		*row = (struct layer){ parent,
				       parent ? parent->model : row,
				       parent ? path_of(dictionary, parent, module->name) : 0,
				       module->class_name,
				       parent ? parent->depth + 1 : 0,
				       module->parameter_bytes
					       ? (double)(module->parameter_bytes - 1)
					       : NAN };
		if (parent)
			vec_push(&parent->children, row);
	}
	row->tensor_bytes = MAX(row->tensor_bytes, module->peak_bytes);
	for (struct layer *above = row; above; above = above->parent)
		above->forward_ns += module->sampled_ns;
	return module->row = row;
}

const struct layer *layers_find(const struct layers *layers, uint64_t id)
{
	const struct module *module = table_find(&layers->modules, &id);

	return module ? module->row : NULL;
}

static bool is_in_backward(const struct call_node *node)
{
	while (node && node->kind != OP_AUTOGRAD)
		node = node->parent;
	return node;
}

/* Summing gradients into parameters is part of no layer's backward pass. */
static void add_backward(struct layers *layers, const struct call_node *node,
			 const struct dictionary *dictionary)
{
	struct layer *row = (struct layer *)layers_find(layers, node->layer);
	double total_ns = (double)node->total_ns * node->time_factor;

	if (node->kind != OP_AUTOGRAD || is_in_backward(node->parent) ||
	    strcmp(dictionary_string(dictionary, node->label), ACCUMULATES) == 0)
		return;
	*(row ? &layers->backward_ns : &layers->other_backward_ns) += total_ns;
	for (; row; row = row->parent)
		row->backward_ns += total_ns;
}

static int compare_rows(const void *left, const void *right)
{
	const struct layer *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(layer_ns(b), layer_ns(a)), COMPARE(a->name, b->name),
			COMPARE(a->class_name, b->class_name));
}

/* NOLINTNEXTLINE(misc-no-recursion): up to MAX_DEPTH deep */
static void list_row(struct layers *layers, struct layer *row)
{
	vec_push(&layers->rows, row);
	vec_sort(&row->children, compare_rows);
	vec_for_each(child, &row->children)
		list_row(layers, *child);
}

void layers_finish(struct layers *layers, const struct operators *operators,
		   struct dictionary *dictionary)
{
	scoped(vec) vec(struct layer *) models = {};

	table_for_each(struct module, module, &layers->modules)
		row_of(layers, module, dictionary, 0);
	table_for_each(const struct call_node, node, &operators->tree.nodes)
		add_backward(layers, node, dictionary);
	table_for_each(const struct call_sums, work, &operators->by_layer) {
		for (struct layer *row = (struct layer *)layers_find(
			     layers, *(const uint64_t *)table_key(work));
		     row; row = row->parent)
			call_sums_add(&row->work, work);
	}
	table_for_each(struct layer, row, &layers->by_name) {
		operators_settle_work(operators, &row->work);
		if (!row->parent && layer_ns(row))
			layers->total_ns += layer_ns(*vec_push(&models, row));
	}
	vec_sort(&models, compare_rows);
	vec_for_each(model, &models)
		list_row(layers, *model);
}

const struct layer *layers_of_operator(const struct layers *layers, const struct operator_time *op)
{
	scoped(table) struct table sums = {};
	const struct layer *found = NULL;

	vec_for_each(part, &op->parts[PART_LAYER]) {
		for (const struct layer *row = layers_find(layers, (*part)->layer);
		     row && row->parent; row = row->parent) {
			double *total_ns = table_get(&sums, &row, double);

			*total_ns += (*part)->sums.total_ns;
			if (*total_ns > op->sums.total_ns / 2 &&
			    (!found || row->depth > found->depth))
				found = row;
		}
	}
	return found;
}

void layers_cleanup(struct layers *layers)
{
	table_for_each(struct layer, row, &layers->by_name)
		vec_free(&row->children);
	table_clear(&layers->by_name);
	table_clear(&layers->modules);
	vec_free(&layers->rows);
}
