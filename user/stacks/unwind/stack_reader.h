/* Copies the stacks of a process's threads from outside, as bpf/stack.h does from within. */
#pragma once

#include "base/residency.h"
#include "stacks/unwind/space.h"
#include "thread_snapshot.h"

struct stack_reader {
	struct space *space;
	struct residency residency;
	struct script_reader scripts;
};

/* It notes where each thread's script is now, so open it after the threads have been listed. */
void stack_reader_open(struct stack_reader *reader, struct space *space);
void stack_reader_cleanup(struct stack_reader *reader);

/*
 * Returns an event for unwinder_stack(), which the caller frees. A thread on a CPU has no saved
 * registers, so it gets only its script's frames.
 */
struct stack_event *stack_reader_copy(struct stack_reader *reader,
				      const struct thread_snapshot *thread);
bool stack_reader_holds_gil(const struct stack_reader *reader,
			    const struct thread_snapshot *thread);

struct named_stack {
	uint32_t name;
	uint32_t stack;
};

typedef vec(struct named_stack) named_stack_vec;

/* The thread's suspended coroutines. The caller frees it. */
named_stack_vec stack_reader_tasks(struct stack_reader *reader,
				   const struct thread_snapshot *thread);
