#include "analysis/plumbing.h"

uint32_t plumbing_fold(struct plumbing *plumbing, struct dictionary *dictionary, uint32_t stack)
{
	struct folded_stack *folded;

	while (plumbing->folded.count <= stack)
		vec_push(&plumbing->folded, { 0 });
	folded = plumbing->folded.items;
	for (uint32_t id = stack; id && !folded[id].stack; id = dictionary_caller(dictionary, id))
		vec_push(&plumbing->pending, id);
	while (plumbing->pending.count) {
		uint32_t id = plumbing->pending.items[--plumbing->pending.count];
		struct stack_node node = dictionary->stacks.items[id];
		enum frame_kind kind = dictionary_top(dictionary, id)->kind;

		folded[id] = folded[node.caller];
		folded[id].has_python |= kind == FRAME_PYTHON;
		if (kind != FRAME_INTERPRETER)
			folded[id].stack =
				dictionary_add_stack(dictionary, folded[id].stack, node.frame);
	}
	return folded[stack].has_python ? folded[stack].stack : stack;
}

void plumbing_cleanup(struct plumbing *plumbing)
{
	vec_free(&plumbing->folded);
	vec_free(&plumbing->pending);
}
