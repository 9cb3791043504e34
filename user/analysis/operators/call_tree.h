/* The tree of operator calls. A node is the calls of one name and shape, from one parent node. */
#pragma once

#include "capture/dictionary.h"
#include "capture/records.h"

struct call_node {
	struct call_node *parent;
	uint32_t depth;
	uint32_t name;
	uint32_t shape;
	uint32_t label;
	enum op_kind kind;
	enum op_work work;
	uint64_t flops; /* of each call, like the next two */
	uint64_t bytes;
	uint64_t tokens;
	uint64_t flags;
	uint64_t scale; /* the id of its factor if it was counted only in windows, or else 0 */
	uint64_t layer; /* an id, or 0 */

	/* As counted. */
	uint64_t calls;
	uint64_t timed_calls;
	uint64_t total_ns;
	uint64_t counted_self_ns;
	uint64_t declared_flops;
	uint64_t declared_bytes;

	/* Set by call_tree_finish(). */
	double factor;	    /* how many calls each counted one stands for */
	double time_factor; /* the same for times, which lack waits and calls that were cut off */
	double self_ns;	    /* not scaled; without the estimate for callees that went uncounted */
	bool is_recursive;  /* it is within a call of the same name */
};

#define NODE_SLOTS 4096

struct call_tree {
	/* A direct-mapped cache in front of `nodes`, as every call looks its node up. */
	struct node_slot {
		uint64_t id;
		const struct call_node *node;
	} * slots;
	struct table nodes;  /* by id */
	struct table scales; /* by id */
};

void call_tree_add(struct call_tree *tree, const struct record *record);
void call_tree_finish(struct call_tree *tree);
void call_tree_cleanup(struct call_tree *tree);

static inline const struct call_node *call_tree_find(const struct call_tree *tree, uint64_t id)
{
	return tree->slots && tree->slots[id % NODE_SLOTS].id == id
		       ? tree->slots[id % NODE_SLOTS].node
		       : table_find(&tree->nodes, &id);
}

/* Whether counts of that scale could be made into estimates. */
bool call_tree_has_scale(const struct call_tree *tree, uint64_t scale);
