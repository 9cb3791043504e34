/* Folds the interpreter's own frames out of the stacks that have Python frames to show instead. */
#pragma once

#include "capture/dictionary.h"

struct folded_stack {
	uint32_t stack;
	bool has_python;
};

struct plumbing {
	vec(struct folded_stack) folded; /* by stack; one that has not been met is zero */
	id_vec pending;
};

uint32_t plumbing_fold(struct plumbing *plumbing, struct dictionary *dictionary, uint32_t stack);
void plumbing_cleanup(struct plumbing *plumbing);
