/*
 * The ptrace side of a hold. Each hold has a tracer thread of its own, which lets go by ending:
 * that passes on a pending signal, a job-control stop or an exit as if there had been no tracer.
 */
#pragma once

#include <semaphore.h>

#include "record/hold.h"

struct hold_job {
	struct hold *hold;
	union hold_request request;
	sem_t *seized; /* posted once the thread is seized, or cannot be. May be NULL */
};

/* A thread's start routine, for a struct hold_job. It frees the hold's request when it is done. */
void *hold_tracer_run(void *job);
