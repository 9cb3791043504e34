#include "analysis/operators/operators.h"

#include <math.h>

#include "analysis/percentile.h"
#include "runtimes/rules.h"

/* An operator inherits its callees' work if at most this share of its time has unknown work. */
#define MAX_UNKNOWN_SHARE 0.1
/* With more of their time from samples, the operators' total is an estimate. */
#define MAX_SAMPLED_SHARE 0.01

struct part_key {
	uint32_t name, kind, shape, label;
	uint64_t layer;
};

/* The sums that one node's calls count in. */
struct groups {
	struct call_sums *items[1 + PART_KINDS];
	size_t count;
};

static struct operator_time *find_row(struct operators *operators, uint32_t name)
{
	struct operator_time *row = table_get(&operators->by_name, &name, struct operator_time);

	row->name = name;
	return row;
}

static void add_caveat(struct operators *operators, const struct record *record)
{
	struct operator_time *row =
		record->op_caveat.name ? find_row(operators, record->op_caveat.name) : NULL;

	if (!row)
		operators->caveat_of_all = record->op_caveat;
	else if (record->op_caveat.scale)
		vec_push(&row->scales, record->op_caveat.scale);
	else
		row->caveat = record->op_caveat;
}

void operators_add(struct operators *operators, const struct record *record)
{
	struct operator_time *row;

	call_tree_add(&operators->tree, record);
	if (record->type == RECORD_OP_FUNCTION) {
		*table_get(&operators->by_function, &(uint32_t){ record->op_function.function },
			   uint32_t) = record->op_function.name;
	} else if (record->type == RECORD_OP_TOTALS &&
		   record->op_totals.min_ns <= record->op_totals.max_ns) {
		row = find_row(operators, record->op_totals.name);
		row->min_ns = row->max_ns ? MIN(row->min_ns, record->op_totals.min_ns)
					  : record->op_totals.min_ns;
		row->max_ns = MAX(row->max_ns, record->op_totals.max_ns);
	} else if (record->type == RECORD_OP_BUCKET &&
		   record->op_bucket.bucket < HISTOGRAM_BUCKETS) {
		row = find_row(operators, record->op_bucket.name);
		if (!row->buckets)
			row->buckets = xcalloc(HISTOGRAM_BUCKETS, sizeof(*row->buckets));
		row->buckets[record->op_bucket.bucket] += record->op_bucket.calls;
	} else if (record->type == RECORD_OP_CAVEAT) {
		add_caveat(operators, record);
	}
}

static void add_part(struct operators *operators, struct groups *groups, struct part_key key)
{
	struct operator_part *part = table_get(&operators->parts, &key, struct operator_part);

	part->shape = key.shape;
	part->label = key.label;
	part->layer = key.layer;
	groups->items[groups->count++] = &part->sums;
}

static struct groups groups_of(struct operators *operators, const struct call_node *node)
{
	struct groups groups = { { &find_row(operators, node->name)->sums }, 1 };
	const struct call_node *autograd = node->parent;

	while (autograd && autograd->kind != OP_AUTOGRAD)
		autograd = autograd->parent;
	if (node->shape)
		add_part(operators, &groups,
			 (struct part_key){ node->name, PART_SHAPE, node->shape });
	if (node->label && node->kind != OP_AUTOGRAD)
		add_part(
			operators, &groups,
			(struct part_key){ node->name, PART_GRAPH_NODE, node->shape, node->label });
	if (autograd)
		add_part(operators, &groups,
			 (struct part_key){ node->name, PART_AUTOGRAD, 0, autograd->label });
	if (node->layer)
		add_part(operators, &groups,
			 (struct part_key){ node->name, PART_LAYER, .layer = node->layer });
	return groups;
}

static bool is_passed_on(const struct call_node *node)
{
	return node->parent && node->parent->name == node->name &&
	       node->parent->flags & NODE_MAY_PASS_ON;
}

static bool is_declared(const struct call_node *node)
{
	return node->declared_flops || node->declared_bytes;
}

/* A call on a nested or wrapped tensor passes its work on to calls on dense ones, which count. */
static bool has_own_work(const struct call_node *node)
{
	return is_declared(node) || (node->work != WORK_UNKNOWN && node->work != WORK_DELEGATES &&
				     node->work != WORK_NOT_DENSE);
}

/* Why a formula could not be applied to a call, or NULL if nothing stood in its way. */
static const char *obstacle_text(enum op_work work)
{
	switch (work) {
	case WORK_UNREADABLE:
		return "some calls' inputs could not be read, or do not fit the formula";
	case WORK_DEPENDS_ON_VALUES:
		return "the work of some calls depends on the values in a mask, which are not read";
	case WORK_NOT_DENSE:
		return "some calls had a sparse, nested, meta or wrapped tensor, whose sizes "
		       "do not give the work";
	case WORK_UNSUPPORTED:
		return "opscope cannot read the tensors of this build of PyTorch; use 2.1 or later";
	default:
		return NULL;
	}
}

/* What the node's counted calls did themselves. */
static struct call_sums own_work(const struct call_node *node)
{
	struct call_sums work = { .is_on_device = node->flags & NODE_IS_ON_DEVICE,
				  .lacks_bytes = node->work == WORK_FLOPS_ONLY,
				  .obstacle = obstacle_text(node->work) ? node->work : 0,
				  .has_estimates = node->scale };
	bool has_formula = node->work == WORK_FORMULA || node->work == WORK_FLOPS_ONLY;

	if (is_declared(node)) {
		work.flops = (double)node->declared_flops;
		work.bytes = (double)node->declared_bytes;
	} else if (has_formula || node->work == WORK_MOVES) {
		work.flops = (double)node->flops * (double)node->calls;
		work.bytes = (double)node->bytes * (double)node->calls;
	} else if (node->work != WORK_DELEGATES) {
		work.unknown_ns = node->self_ns;
	}
	work.has_flops = has_formula || node->declared_flops;
	return work;
}

static void add_work(struct groups groups, const struct call_sums *work, double factor,
		     bool is_inherited)
{
	for (size_t i = 0; i < groups.count; i++) {
		struct call_sums *sums = groups.items[i];

		sums->flops += work->flops * factor;
		sums->bytes += work->bytes * factor;
		sums->unknown_ns += work->unknown_ns * factor;
		sums->is_on_device |= work->is_on_device;
		sums->has_flops |= work->has_flops;
		sums->lacks_bytes |= work->lacks_bytes;
		sums->obstacle = MAX(sums->obstacle, work->obstacle);
		sums->has_estimates |= work->has_estimates;
		sums->inherits |= is_inherited;
	}
}

void call_sums_add(struct call_sums *sums, const struct call_sums *added)
{
	add_work((struct groups){ { sums }, 1 }, added, 1, true);
	sums->total_ns += added->total_ns;
}

/* In the backward pass a call has its node's layer, so it has one only in that node's windows. */
static void add_to_layer(struct operators *operators, const struct call_node *node,
			 const struct call_sums *work, double factor)
{
	struct call_sums *sums = table_get(&operators->by_layer, &node->layer, struct call_sums);

	for (const struct call_node *above = node->parent; above && !node->scale && factor == 1;
	     above = above->parent) {
		if (above->kind == OP_AUTOGRAD)
			factor = above->factor;
	}
	if (factor)
		add_work((struct groups){ { sums }, 1 }, work, factor, true);
	sums->total_ns += node->self_ns * node->time_factor;
}

/*
 * Adds a node's work to the run's, where nested work must count once: for the outermost call that
 * has a formula. Say that `linear` is windowed with a factor of 40, and calls `mm`, which stays on.
 * Between windows, `mm` seems to have no caller, and its work counts there. The work of `linear`,
 * scaled by 40, stands for those calls too. So the `mm` seen under it counts 1 - 40 = -39 times.
 */
static void add_to_run(struct operators *operators, const struct call_node *node,
		       const struct call_sums *work)
{
	const struct call_node *outermost = node;
	double factor = node->factor;

	for (const struct call_node *above = node->parent; above; above = above->parent) {
		if (has_own_work(above))
			outermost = above;
	}
	if (outermost != node) {
		if (!is_passed_on(node))
			find_row(operators, node->name)->nested_ns += (double)node->total_ns;
		factor = node->scale ? 0 : 1 - outermost->factor;
	}
	if (node->layer)
		add_to_layer(operators, node, work, factor);
	operators->flops += work->flops * factor;
	operators->bytes += work->lacks_bytes && factor ? NAN : work->bytes * factor;
	if (work->flops || work->bytes)
		operators->work_ns += (double)node->total_ns * factor;
	operators->is_on_device |= work->is_on_device;
}

static void spread_work(struct operators *operators, const struct call_node *node,
			struct groups groups)
{
	struct call_sums work = own_work(node);

	/* A recursive call's work is already in the outer call's formula, or is inherited below. */
	if (!node->is_recursive)
		add_work(groups, &work, node->factor, false);
	for (const struct call_node *above = node->parent; above && !has_own_work(above);
	     above = above->parent) {
		if (!above->is_recursive)
			add_work(groups_of(operators, above), &work,
				 above->scale ? above->factor : node->factor, true);
	}
	add_to_run(operators, node, &work);
}

static void add_node(struct operators *operators, const struct call_node *node)
{
	struct operator_time *row = find_row(operators, node->name);
	struct groups groups = groups_of(operators, node);
	double factor = node->factor;

	row->kind = node->kind;
	/* A windowed caller stands for the calls that seemed to have none, as in add_to_run(). */
	if (is_passed_on(node)) {
		factor = node->scale ? 0 : 1 - node->parent->factor;
	} else {
		row->counted_calls += node->calls;
		row->timed_calls += node->timed_calls;
		row->timed_ns += (double)node->total_ns;
	}
	row->self_ns += node->self_ns * node->time_factor;
	row->sums.has_estimates |= node->self_ns != (double)node->counted_self_ns;
	if (node->scale && (!row->scales.count || *vec_last(&row->scales) != node->scale))
		vec_push(&row->scales, node->scale);
	operators->has_unscaled |=
		node->flags & NODE_IS_BETWEEN_WINDOWS && !operators->tree.scales.head;
	for (size_t i = 0; i < groups.count; i++) {
		groups.items[i]->calls += (double)node->calls * factor;
		if (!node->is_recursive)
			groups.items[i]->total_ns += (double)node->total_ns * node->time_factor;
	}
	spread_work(operators, node, groups);
}

void operators_settle_work(const struct operators *operators, struct call_sums *sums)
{
	bool is_known = !sums->obstacle && sums->unknown_ns <= sums->total_ns * MAX_UNKNOWN_SHARE &&
			!(sums->inherits && operators->has_unscaled);

	if (!is_known || !sums->has_flops)
		sums->flops = NAN;
	if (!is_known || !sums->bytes || sums->lacks_bytes)
		sums->bytes = NAN;
}

static void settle_status(struct operators *operators, struct operator_time *row,
			  struct dictionary *dictionary)
{
	const char *reason = "";

	row->reason =
		quality_word_operator_caveat(&row->caveat, dictionary)
			?: quality_word_operator_caveat(&operators->caveat_of_all, dictionary);
	row->status = row->reason				      ? STATUS_PARTIAL
		      : row->scales.count || operators->is_shared_out ? STATUS_ESTIMATED
								      : STATUS_EXACT;
	if (row->scales.count)
		reason = "it was counted in windows to keep the budget; --ops exact counts every "
			 "call";
	else if (operators->is_shared_out)
		reason = "its totals are kept by the second, and the range cuts through one";
	vec_for_each(scale, &row->scales) {
		if (!call_tree_has_scale(&operators->tree, *scale)) {
			reason = "its probes came off to keep the budget, and too little was seen "
				 "in windows to estimate the rest; --ops exact keeps them on";
			row->status = STATUS_PARTIAL;
			operators->has_unscaled = true;
		}
	}
	if (row->status == STATUS_EXACT && row->kind < OP_INSTANT &&
	    row->timed_calls != row->counted_calls) {
		reason =
			"the count is whole, and the times lack calls that were not seen to return";
		row->status = STATUS_PARTIAL;
	} else {
		operators->status = MAX(operators->status, row->status);
	}
	if (!row->reason)
		row->reason = dictionary_add_string(dictionary, reason);
}

static int compare_rows(const void *left, const void *right)
{
	const struct operator_time *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(b->self_ns, a->self_ns), COMPARE(b->sums.calls, a->sums.calls),
			COMPARE(a->name, b->name));
}

static int compare_parts(const void *left, const void *right)
{
	const struct operator_part *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(b->sums.total_ns, a->sums.total_ns), COMPARE(a->shape, b->shape),
			COMPARE(a->label, b->label), COMPARE(a->layer, b->layer));
}

static void finish_row(struct operators *operators, struct operator_time *row)
{
	operators_settle_work(operators, &row->sums);
	row->self_ns = MAX(row->self_ns, 0);
	row->sums.calls = MAX(row->sums.calls, 0);
	row->mean_ns = (uint64_t)(row->timed_ns / (double)MAX(row->timed_calls, 1));
	row->p50_ns = percentile_of(row->buckets, 50, row->min_ns, row->max_ns);
	row->p99_ns = percentile_of(row->buckets, 99, row->min_ns, row->max_ns);
	for (int i = 0; i < PART_KINDS; i++)
		vec_sort(&row->parts[i], compare_parts);
	if (row->kind == OP_INSTANT)
		vec_push(&operators->instants, row);
	if (row->kind >= OP_INSTANT)
		return;
	operators->self_ns += row->self_ns;
	operators->calls += row->sums.calls;
	*table_get(&operators->by_function, &row->name, uint32_t) = row->name;
	vec_push(&operators->rows, row);
}

void operators_finish(struct operators *operators, struct dictionary *dictionary)
{
	call_tree_finish(&operators->tree);
	table_for_each(const struct call_node, node, &operators->tree.nodes)
		add_node(operators, node);
	table_for_each(struct operator_time, row, &operators->by_name) {
		if (row->counted_calls)
			settle_status(operators, row, dictionary);
	}
	table_for_each(struct operator_part, part, &operators->parts) {
		const struct part_key *key = table_key(part);

		operators_settle_work(operators, &part->sums);
		if (part->sums.calls > 0)
			vec_push(&find_row(operators, key->name)->parts[key->kind], part);
	}
	table_for_each(struct operator_time, row, &operators->by_name) {
		if (row->counted_calls)
			finish_row(operators, row);
	}
	vec_sort(&operators->rows, compare_rows);
	vec_sort(&operators->instants, compare_rows);
}

struct operator_time *operators_add_sampled(struct operators *operators, uint32_t name,
					    uint32_t reason, double sampled_ns)
{
	struct operator_time *row = find_row(operators, name);

	sampled_ns *= operators->sample_factor;
	if (!row->counted_calls && !row->self_ns) {
		row->status = STATUS_ESTIMATED;
		row->reason = reason;
		row->sums = (struct call_sums){ .flops = NAN, .bytes = NAN };
		if (sampled_ns)
			vec_push(&operators->rows, row);
	}
	row->sums.total_ns += sampled_ns;
	row->self_ns += sampled_ns;
	operators->self_ns += sampled_ns;
	operators->sampled_ns += sampled_ns;
	return row;
}

void operators_add_pooled(struct operators *operators, const struct call_node *node,
			  double sampled_ns)
{
	struct groups groups = groups_of(operators, node);

	sampled_ns *= operators->sample_factor;
	for (size_t i = 0; i < groups.count; i++) {
		groups.items[i]->total_ns += sampled_ns;
		groups.items[i]->has_estimates = groups.items[i]->has_pooled_time = true;
	}
	find_row(operators, node->name)->self_ns += sampled_ns;
	operators->self_ns += sampled_ns;
	operators->sampled_ns += sampled_ns;
}

void operators_add_unknown_work(const struct operators *operators, struct operator_time *row,
				double sampled_ns)
{
	row->sums.unknown_ns += sampled_ns * operators->sample_factor;
	operators_settle_work(operators, &row->sums);
}

void operators_settle_samples(struct operators *operators)
{
	if (operators->sampled_ns > operators->self_ns * MAX_SAMPLED_SHARE)
		operators->status = MAX(operators->status, STATUS_ESTIMATED);
	vec_sort(&operators->rows, compare_rows);
	vec_for_each(row, &operators->rows) {
		if ((*row)->sums.has_pooled_time)
			vec_sort(&(*row)->parts[PART_GRAPH_NODE], compare_parts);
	}
}

const char *operators_work_reason(const struct operators *operators, const struct call_sums *sums)
{
	if (!isnan(sums->flops) && !isnan(sums->bytes))
		return NULL;
	if (sums->obstacle)
		return obstacle_text(sums->obstacle);
	if (!isnan(sums->flops) && sums->lacks_bytes)
		return "the bytes of a sparse product depend on where its entries are";
	if (sums->inherits && operators->has_unscaled)
		return "some of the operators that it calls were not counted; use --ops exact";
	if (!isnan(sums->bytes))
		return "it only moves data";
	return "there is no formula for it, or for the operators that it calls";
}

double call_sums_rate(const struct call_sums *sums, double amount)
{
	return sums->is_on_device || !sums->total_ns ? NAN : amount / sums->total_ns;
}

uint32_t operators_of_frame(const struct operators *operators, const struct dictionary *dictionary,
			    uint32_t stack)
{
	const struct frame *frame = dictionary_top(dictionary, stack);
	const uint32_t *name = frame->kind == FRAME_PYTHON
				       ? NULL
				       : table_find(&operators->by_function, &frame->function);

	return name ? *name : 0;
}

uint32_t operators_outermost(const struct operators *operators, const struct dictionary *dictionary,
			     uint32_t stack)
{
	uint32_t name = 0;

	for (; stack && operators->by_function.head; stack = dictionary_caller(dictionary, stack)) {
		uint32_t outer = operators_of_frame(operators, dictionary, stack);

		if (outer && (!name || strcmp(dictionary_string(dictionary, outer),
					      ANY_BOXED_OPERATOR) != 0))
			name = outer;
	}
	return name;
}

enum status operators_status_of_calls(const struct operators *operators, uint32_t name,
				      uint64_t calls)
{
	const struct operator_time *row = table_find(&operators->by_name, &name);

	return row && row->status == STATUS_EXACT && row->counted_calls == calls ? STATUS_EXACT
										 : STATUS_PARTIAL;
}

void operators_cleanup(struct operators *operators)
{
	table_for_each(struct operator_time, row, &operators->by_name) {
		for (int i = 0; i < PART_KINDS; i++)
			vec_free(&row->parts[i]);
		vec_free(&row->callers);
		vec_free(&row->scales);
		free(row->buckets);
	}
	call_tree_cleanup(&operators->tree);
	table_clear(&operators->by_name);
	table_clear(&operators->parts);
	table_clear(&operators->by_layer);
	table_clear(&operators->by_function);
	vec_free(&operators->rows);
	vec_free(&operators->instants);
}
