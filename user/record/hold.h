/*
 * Holds a thread with ptrace while its probes are put right: from an exec until the loader has
 * mapped the libraries, and at a mapping of a probed file as data.
 *
 * A program can tell that it is traced: signals that it ignores interrupt its system calls, and it
 * cannot use ptrace itself. So none of a program's own code ever runs while it is held. The command
 * is seized before its first exec. Any other thread is seized while bpf/hold.h keeps it in the
 * kernel. There is no EXITKILL and no breakpoint, so the thread runs on if the recorder dies.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "record/hold_tracer.h"

/* A thread that waits for requests on one CPU. With two, one can run while the target spins. */
struct hold_listener {
	struct hold *hold;
	int epoll;
	pthread_t thread;
};

struct hold {
	struct hold_channel channel;
	struct ring_buffer *doorbell;
	pthread_mutex_t doorbell_lock;
	struct hold_listener listeners[2];
	pthread_t launch_tracer;
};

/* The descriptors are of bpf/hold.h's maps. It needs signals_take(). Clean up even if it fails. */
int hold_open(struct hold *hold, int request_map, int doorbell_map, struct error *err);

/* For the process that is about to exec the command. If ptrace is refused, it is not held. */
void hold_launch(struct hold *hold, pid_t pid);

/* The thread that is held, or is about to be. Its stage is HOLD_FREE if there is none. */
union hold_request hold_current(const struct hold *hold);

static inline bool hold_has_process(const struct hold *hold, pid_t pid)
{
	return (pid_t)hold_current(hold).pid == pid;
}

/* Whether the held thread waits for the recorder to catch up. If so, hold_resume() must follow. */
bool hold_take_turn(struct hold *hold);
void hold_resume(struct hold *hold);

/* Lets go of any thread. A zeroed hold is ignored. */
void hold_cleanup(struct hold *hold);
