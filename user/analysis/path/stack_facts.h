/* What the path needs to know of a stack, worked out once for each. */
#pragma once

#include "analysis/stacks/folding.h"
#include "runtimes/rules.h"

/* How much a frame is the program's own, from least to most. */
enum ownership {
	OWNS_NOTHING,
	OWNS_LIBRARY_LINE, /* it is a line of Python, but an installed package's */
	OWNS_NATIVE_LINE,
	OWNS_PYTHON_LINE,
};

struct own_line {
	enum ownership ownership;
	uint32_t frame;
	bool is_in_event_loop; /* an event loop has called it */
};

struct stack_facts {
	struct dictionary *dictionary;
	struct folding *folding;
	struct marker marker;
	struct stack_memo own_lines;
};

struct stack_facts stack_facts_begin(struct dictionary *dictionary, struct folding *folding);
void stack_facts_cleanup(struct stack_facts *facts);

static inline uint64_t stack_marks(struct stack_facts *facts, uint32_t stack)
{
	return marker_of_stack(&facts->marker, stack);
}

/* The innermost of the frames that are most the program's own. */
struct own_line stack_own_line(struct stack_facts *facts, uint32_t stack);
bool stack_is_in_profiler(struct stack_facts *facts, uint32_t stack);
/* Whether it reaches the thread's first frame, so that what it does not show was not there. */
bool stack_is_whole(struct stack_facts *facts, uint32_t stack);
