#include "analysis/stacks/plumbing.h"

#define HAS_PYTHON (1ULL << 32) /* beside the folded stack */

static uint64_t fold_frame(void *context, uint64_t caller, uint32_t frame)
{
	struct dictionary *dictionary = context;
	enum frame_kind kind = dictionary->frames.items[frame].kind;

	if (kind == FRAME_INTERPRETER)
		return caller;
	return dictionary_add_stack(dictionary, (uint32_t)caller, frame) |
	       (kind == FRAME_PYTHON ? HAS_PYTHON : caller & HAS_PYTHON);
}

uint32_t plumbing_fold(struct stack_memo *memo, struct dictionary *dictionary, uint32_t stack)
{
	uint64_t folded = stack_memo_get(memo, dictionary, stack, fold_frame, dictionary);

	return folded & HAS_PYTHON ? (uint32_t)folded : stack;
}
