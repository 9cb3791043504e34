/*
 * Holds a launched command while its loader maps code, so that probes are in place before that
 * code runs. It uses ptrace without EXITKILL and sets no breakpoint, so the command runs on
 * whatever becomes of the recorder. The tracer is a thread, and lets go by ending: PTRACE_DETACH
 * needs a stop, which would interrupt a system call.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum hold_state {
	HOLD_ENDED,
	HOLD_WATCHING, /* for another exec */
	HOLD_LOADING,
};

struct hold {
	pid_t pid;
	_Atomic enum hold_state state;
	_Atomic uint64_t held_ns;
	int requests; /* readable while the command waits for hold_resume() */
	int stop;
	bool may_exec;
	sem_t started;
	int resumed;
	pthread_t thread;
};

/* SIGCHLD must be blocked. If ptrace is refused, the hold has simply ended. */
void hold_start(struct hold *hold, pid_t pid);

/* Whether the command is waiting for the recorder to catch up with what it has mapped. */
bool hold_take_request(struct hold *hold);

/* Unless its program may exec, the hold ends as soon as it has loaded. */
void hold_resume(struct hold *hold, bool may_exec);

/* A zeroed hold is ignored. */
void hold_cleanup(struct hold *hold);
