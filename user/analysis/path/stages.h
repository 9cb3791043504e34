/* When each thread was starting up, and when it was compiling something again. */
#pragma once

#include "analysis/path/history.h"
#include "analysis/path/stack_facts.h"

/* Two compilations are usual: torch.compile makes a second for any size when it meets a second. */
#define MIN_RECOMPILATIONS 3

/* The compilations that one thread began from one stack. */
struct compile_site {
	uint64_t builds; /* that were seen, so at least this many */
	uint32_t stack;
};

/* Fills in the history's stages, marks and work. `sites` keeps the sites that its spans name. */
void stages_find(struct history *history, struct stack_facts *facts, struct table *sites);
