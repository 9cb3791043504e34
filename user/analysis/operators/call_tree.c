/*
 * How windows are scaled. To keep the budget, a short operator is probed only in brief windows,
 * while its caller stays probed. Say that `linear` stays on and calls `add`, which is windowed:
 *
 *   - Of 4,000 calls of the operators that stay on, 100 fell in windows, so the factor is 40.
 *   - `add` was counted 250 times, and is reported as 250 x 40 = 10,000 calls.
 *   - Windows ended during 10 of those, and the other 240 took 12 ms. So the time factor is
 *     40 x 250 / 240, and `add` is reported as taking 500 ms.
 *   - Between windows, the time of `add` was measured as the self time of `linear`, and has to come
 *     off it. If whole calls of `linear` fell in windows, they show what share of that time is
 *     truly its own, and the calls between windows keep that share. Otherwise the 488 ms that were
 *     estimated and not counted are subtracted.
 *   - On a crowded CPU, windowed calls are timed without their waits for it. If their threads
 *     waited half as long as they ran, the time factor is half as large again.
 */
#include "analysis/operators/call_tree.h"

#include <math.h>

/* Deeper than the recorder nests them, and a bound on the work that a capture can ask for. */
#define MAX_DEPTH 128
#define MIN_WINDOW_CALLS 5
/* Callees are taken to have had at most this many times their estimate. */
#define MAX_CALLEES_RATIO 2

struct scale {
	double factor; /* or 0 if windows cannot stand for the whole */
	double wait_factor;
};

static void add_node(struct call_tree *tree, const struct record *record)
{
	struct call_node *parent = table_find(&tree->nodes, &record->node.parent);

	if (table_find(&tree->nodes, &record->node.id))
		return;
	if (parent && parent->depth >= MAX_DEPTH)
		parent = NULL;
	*table_get(&tree->nodes, &record->node.id, struct call_node) = (struct call_node){
		parent,
		parent ? parent->depth + 1 : 0,
		record->node.name,
		record->node.shape,
		record->node.label,
		record->node.kind < OP_KINDS ? record->node.kind : OP_OPERATOR,
		record->node.work,
		record->node.flops,
		record->node.bytes,
		record->node.tokens,
		record->node.flags,
		record->node.scale,
		record->node.layer,
	};
	if (!tree->slots)
		tree->slots = xcalloc(NODE_SLOTS, sizeof(*tree->slots));
	tree->slots[record->node.id % NODE_SLOTS] =
		(struct node_slot){ record->node.id, table_find(&tree->nodes, &record->node.id) };
}

static void add_totals(struct call_node *node, const typeof((struct record){}.node_totals) * totals)
{
	node->calls += totals->calls;
	node->timed_calls += totals->timed_calls;
	node->total_ns += totals->total_ns;
	node->counted_self_ns += totals->self_ns;
	node->declared_flops += totals->declared_flops;
	node->declared_bytes += totals->declared_bytes;
}

static struct scale scale_of(const typeof((struct record){}.scale) * seen)
{
	double whole = (double)seen->whole, part = (double)seen->in_windows;

	return (struct scale){
		whole && part ? MAX(whole / part, 1) : 0,
		seen->active_ns ? 1 + (double)seen->waited_ns / (double)seen->active_ns : 1,
	};
}

void call_tree_add(struct call_tree *tree, const struct record *record)
{
	struct call_node *node;

	if (record->type == RECORD_OP_NODE) {
		add_node(tree, record);
	} else if (record->type == RECORD_NODE_TOTALS &&
		   (node = table_find(&tree->nodes, &record->node_totals.id))) {
		add_totals(node, &record->node_totals);
	} else if (record->type == RECORD_OP_SCALE) {
		*table_get(&tree->scales, &record->scale.id, struct scale) =
			scale_of(&record->scale);
	}
}

bool call_tree_has_scale(const struct call_tree *tree, uint64_t scale)
{
	const struct scale *found = table_find(&tree->scales, &scale);

	return found && found->factor;
}

static struct scale scale_of_node(const struct call_tree *tree, const struct call_node *node)
{
	return call_tree_has_scale(tree, node->scale)
		       ? *(const struct scale *)table_find(&tree->scales, &node->scale)
		       : (struct scale){ 1, 1 };
}

/* The nearest caller whose probes stayed on, or NULL. */
static struct call_node *steady_caller(const struct call_node *node)
{
	struct call_node *steady = node->parent;

	while (steady && steady->scale)
		steady = steady->parent;
	return steady;
}

/* What the windows saw of an operator that stayed on, and called some that are windowed. */
struct caller {
	double window_calls;
	double window_self_ns;
	double between_ns; /* its self time between windows, with its callees' time in it */
	double callees_ns;
	double stray_callees_ns; /* under calls that began before their window did */
	double uncounted_callees_ns;
};

/* Whether windows hold enough whole calls to show its self time, with no estimate subtracted. */
static bool fits_in_windows(const struct caller *caller)
{
	return caller->callees_ns && caller->window_calls >= MIN_WINDOW_CALLS &&
	       caller->stray_callees_ns <= caller->callees_ns / 10;
}

/* Of a windowed node's self time, the estimate for the calls that were not seen. */
static double uncounted_ns(const struct call_tree *tree, const struct call_node *node)
{
	return (node->time_factor - scale_of_node(tree, node).wait_factor) *
	       (double)node->counted_self_ns;
}

/*
 * How much of its time between windows is its own. A share holds for calls of any size, as a mean
 * would not. The limit is for a rare long call, of a kind that no window has seen.
 */
static double own_share(const struct caller *caller)
{
	return fmax(caller->window_self_ns / (caller->window_self_ns + caller->callees_ns),
		    1 - MAX_CALLEES_RATIO * caller->uncounted_callees_ns / caller->between_ns);
}

static void scale_node(const struct call_tree *tree, struct call_node *node, struct table *callers)
{
	bool is_scaled = call_tree_has_scale(tree, node->scale);
	struct scale scale = scale_of_node(tree, node);
	const struct call_node *steady = steady_caller(node);
	struct caller *caller = table_get(
		callers, is_scaled && steady ? &steady->name : &node->name, struct caller);

	node->factor = scale.factor;
	node->time_factor = scale.factor * scale.wait_factor;
	if (is_scaled && node->timed_calls)
		node->time_factor *= (double)node->calls / (double)node->timed_calls;
	node->self_ns = (double)node->counted_self_ns;
	for (const struct call_node *above = node->parent; above; above = above->parent)
		node->is_recursive |= above->name == node->name;
	if (is_scaled && steady) {
		caller->callees_ns += node->self_ns * scale.wait_factor;
		caller->uncounted_callees_ns += uncounted_ns(tree, node);
		if (!(steady->flags & NODE_IS_IN_WINDOW))
			caller->stray_callees_ns += node->self_ns * scale.wait_factor;
	} else if (!node->scale && node->flags & NODE_IS_IN_WINDOW) {
		caller->window_calls += (double)node->timed_calls;
		caller->window_self_ns += node->self_ns;
	} else if (!node->scale && node->flags & NODE_IS_BETWEEN_WINDOWS) {
		caller->between_ns += node->self_ns;
	}
}

/* Between windows, a windowed operator's time was part of its caller's own. */
void call_tree_finish(struct call_tree *tree)
{
	scoped(table) struct table callers = {};

	table_for_each(struct call_node, node, &tree->nodes)
		scale_node(tree, node, &callers);
	table_for_each(struct call_node, node, &tree->nodes) {
		struct call_node *steady = node->scale ? steady_caller(node) : node;
		const struct caller *caller =
			steady ? table_get(&callers, &steady->name, struct caller) : NULL;

		if (steady && node->scale && !fits_in_windows(caller))
			steady->self_ns -= uncounted_ns(tree, node);
		else if (steady == node && node->flags & NODE_IS_BETWEEN_WINDOWS &&
			 fits_in_windows(caller))
			node->self_ns *= own_share(caller);
	}
}

void call_tree_cleanup(struct call_tree *tree)
{
	free(tree->slots);
	table_clear(&tree->nodes);
	table_clear(&tree->scales);
}
