/*
 * The ptrace side of a hold. Each hold has a tracer thread of its own, which lets go by ending:
 * that passes on a pending signal, a job-control stop or an exit as if there had been no tracer.
 */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "hold_maps.h"

/* What a tracer shares with the recorder. The descriptors are eventfds. */
struct hold_channel {
	_Atomic uint64_t *request; /* a union hold_request in a BPF map, or NULL at first */
	_Atomic uint64_t held_ns;
	_Atomic bool needs_recorder;
	int arrivals; /* readable while a thread waits for hold_resume() */
	int resumed;
	int stop;
};

struct hold_job {
	struct hold_channel *channel;
	union hold_request request;
	sem_t *seized; /* posted once the thread is seized, or cannot be. May be NULL */
};

/* A thread's start routine, for a struct hold_job. It frees the hold's request when it is done. */
void *hold_tracer_run(void *job);
