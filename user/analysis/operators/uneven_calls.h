/*
 * Calls of one operator and shape that take far longer at one line than at another, as they do with
 * subnormal numbers. A CPU sample that falls within a call ties that call's duration to a line.
 */
#pragma once

#include "analysis/operators/call_tree.h"
#include "analysis/tasks.h"

struct uneven_calls {
	struct table by_stack; /* a struct timed_calls, by struct calls_key */
};

struct uneven_operator {
	uint32_t name;
	uint32_t shape;
	uint32_t slow_line; /* frames */
	uint32_t quick_line;
	double slow_ns; /* the quickest call there */
	double quick_ns;
};

/* For a RECORD_SPAN of that thread. */
void uneven_calls_add(struct uneven_calls *calls, const struct call_tree *tree,
		      const struct thread_summary *thread, const struct record *record);
/* The case with the most time on its slow line. Its name is 0 if there is none. */
struct uneven_operator uneven_calls_find(const struct uneven_calls *calls,
					 const struct dictionary *dictionary);
