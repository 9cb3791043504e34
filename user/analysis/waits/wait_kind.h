/* What a wait for a lock is for, and which CPU time is only waiting, told from stacks. */
#pragma once

#include "runtimes/rules.h"

enum wait_kind {
	KIND_UNKNOWN,
	KIND_CONTENTION, /* for a lock that another thread holds */
	KIND_GIL,
	KIND_IDLE, /* to be told of something: a condition, a join, a barrier or a pool's next job
		    */
	WAIT_KINDS,
};

#define WAIT_KIND_MARKS (MARK_CONTENDS | MARK_IDLES)

/* The marker wants those marks, and the stack has the interpreter's own frames. */
enum wait_kind wait_kind_of(struct marker *marker, uint32_t stack);
const char *wait_kind_name(enum wait_kind kind);

/* It is in a join, or is a helper with no work, so other threads are the ones to look at. */
bool stack_waits_for_others(const struct dictionary *dictionary, uint32_t stack);

bool stack_is_spinning(const struct dictionary *dictionary, uint32_t stack);
