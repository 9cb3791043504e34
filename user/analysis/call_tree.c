#include "analysis/call_tree.h"

/* Deeper than the recorder nests them, and a bound on the work that a capture can ask for. */
#define MAX_DEPTH 128
#define OLD_NODES (1ULL << 63)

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
	};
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

void call_tree_add(struct call_tree *tree, const struct record *record)
{
	struct call_node *node;

	if (record->type == RECORD_OP_NODE) {
		add_node(tree, record);
	} else if (record->type == RECORD_NODE_TOTALS &&
		   (node = table_find(&tree->nodes, &record->node_totals.id))) {
		add_totals(node, &record->node_totals);
	} else if (record->type == RECORD_OP_SCALE) {
		*table_get(&tree->scales, &record->scale.id, double) =
			record->scale.whole && record->scale.in_windows
				? MAX((double)record->scale.whole /
					      (double)record->scale.in_windows,
				      1)
				: 0;
	} else if (record->type == RECORD_OP_TOTALS &&
		   (record->op_totals.calls || record->op_totals.timed_calls)) {
		/* Totals by name alone, as captures without nodes have them. */
		node = table_get(&tree->nodes, &(uint64_t){ record->op_totals.name | OLD_NODES },
				 struct call_node);
		node->name = record->op_totals.name;
		add_totals(node, &(typeof(record->node_totals)){
					 0, record->op_totals.calls, record->op_totals.timed_calls,
					 record->op_totals.total_ns, record->op_totals.self_ns });
	}
}

bool call_tree_has_scale(const struct call_tree *tree, uint64_t scale)
{
	const double *factor = table_find(&tree->scales, &scale);

	return factor && *factor;
}

/* Between windows, a windowed operator's time was part of its caller's own. */
void call_tree_finish(struct call_tree *tree)
{
	table_for_each(struct call_node, node, &tree->nodes) {
		bool is_scaled = call_tree_has_scale(tree, node->scale);
		struct call_node *steady = node->parent;

		node->factor =
			is_scaled ? *(const double *)table_find(&tree->scales, &node->scale) : 1;
		node->time_factor =
			is_scaled && node->timed_calls
				? node->factor * (double)node->calls / (double)node->timed_calls
				: node->factor;
		node->self_ns += (double)node->counted_self_ns;
		for (const struct call_node *above = node->parent; above; above = above->parent)
			node->is_recursive |= above->name == node->name;
		while (steady && steady->scale)
			steady = steady->parent;
		if (steady && is_scaled)
			steady->self_ns -= (node->time_factor - 1) * (double)node->counted_self_ns;
	}
}

void call_tree_cleanup(struct call_tree *tree)
{
	table_clear(&tree->nodes);
	table_clear(&tree->scales);
}
