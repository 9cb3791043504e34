/* Where every thread of the targets is now. No thread is stopped, and no probe is placed. */
#pragma once

#include "events.h"
#include "sources/config.h"
#include "stacks/unwind/library.h"
#include "thread_state.h"
#include "wait_reason.h"

struct dumped_thread {
	uint32_t pid;
	uint32_t tid;
	uint32_t name;	      /* a string */
	uint32_t python_name; /* or 0 */
	uint32_t rank;	      /* plus one, or 0 */
	uint32_t stack;
	enum thread_state state;
	enum wait_reason reason; /* if it is blocked */
	bool has_children;	 /* its process has, among the targets */
	bool has_gil;		 /* its process has an interpreter that could be read */
	bool holds_gil;
	bool may_be_torn; /* it ran while its stack was being read */
};

/* One of asyncio's, that is waiting. A running one is on its thread's stack. */
struct dumped_task {
	uint32_t pid;
	uint32_t tid;
	uint32_t name;
	uint32_t stack;
};

/* It must not move once it is taken. */
struct dump {
	struct dictionary dictionary;
	struct code_library library;	   /* its problems say what the stacks lack */
	vec(struct dumped_thread) threads; /* by pid and tid */
	vec(struct dumped_task) tasks;
};

/* Of the config, it reads only the target. Clean up even if it fails. */
int dump_take(struct dump *dump, const struct config *config, struct error *err);
void dump_cleanup(struct dump *dump);
