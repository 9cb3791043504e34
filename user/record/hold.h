/*
 * Holds a thread with ptrace while its probes are put right: from an exec until the loader has
 * mapped the libraries, and at a mapping of a probed file as data.
 *
 * A program can tell that it is traced: signals that it ignores interrupt its system calls, and it
 * cannot use ptrace itself. So none of a program's own code ever runs while it is held. The command
 * is seized before its first exec. Any other thread is seized while bpf/hold.h keeps it from
 * running on. There is no EXITKILL and no breakpoint, so the thread goes on if the recorder dies.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "record/hold_queue.h"

/* A thread that waits for requests on one CPU. With two, one can run while the target spins. */
struct hold_listener {
	struct hold *hold;
	int epoll;
	pthread_t thread;
};

struct hold {
	struct hold_slot *slots; /* a BPF map, or NULL if the hold is not open */
	size_t cpus;
	struct hold_queue queue;
	struct ring_buffer *doorbell;
	pthread_mutex_t doorbell_lock;
	struct hold_listener listeners[2];
	int stop; /* an eventfd */
};

/* The descriptors are of bpf/hold.h's maps. Clean up even if it fails. */
int hold_open(struct hold *hold, int slots_map, int doorbell_map, struct error *err);

/* For the process that is about to exec the command. If ptrace is refused, it is not held. */
void hold_launch(struct hold *hold, pid_t pid);

/* Whether one of its threads is held, or is about to be. */
bool hold_has_process(struct hold *hold, pid_t pid);

/* A thread that waits for the recorder to catch up, or NULL. hold_resume() must follow. */
struct held_thread *hold_take_turn(struct hold *hold);
void hold_resume(struct hold *hold, struct held_thread *thread);

/* Lets go of every thread. A zeroed hold is ignored. */
void hold_cleanup(struct hold *hold);
