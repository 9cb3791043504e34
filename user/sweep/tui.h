/* The terminal interface of `opscope sweep`: a form for the plan, its progress, and its results. */
#pragma once

#include "base/error.h"
#include "sweep/plan.h"

struct form_field {
	const char *option; /* without its dashes, or "" for the command */
	const char *help;
	char text[1024];
};

/* It runs `opscope sweep --events` with the fields, after the other arguments. */
int tui_run(struct form_field *fields, size_t count, const word_vec *other_arguments,
	    struct error *err);
