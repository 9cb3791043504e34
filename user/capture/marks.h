/* Tells what a stack is doing from its frames, by a table of rules. */
#pragma once

#include "capture/dictionary.h"

/* A frame that matches the globs has the mark. With a file it is a Python frame, else a native one.
 */
struct mark_rule {
	const char *function;
	const char *file;
	uint32_t mark; /* a bit below the highest */
};

/* Set the first two. */
struct marker {
	const struct mark_rule *rules; /* up to one with no mark */
	const struct dictionary *dictionary;
	id_vec by_frame;
	struct stack_memo by_stack;
};

/* The marks of all of the stack's frames. */
uint32_t marker_of_stack(struct marker *marker, uint32_t stack);
void marker_cleanup(struct marker *marker);

enum phase {
	PHASE_LOADING = 1 << 0, /* a library, or a Python module */
	PHASE_ENDING = 1 << 1,
};

extern const struct mark_rule phase_rules[];
