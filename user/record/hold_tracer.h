/*
 * The ptrace side of a hold. Each hold has a tracer thread of its own, which lets go by ending:
 * that passes on a pending signal, a job-control stop or an exit as if there had been no tracer.
 */
#pragma once

#include "record/hold_queue.h"

/* Each returns once the thread is seized and in the queue, or cannot be. */

/* For a process that has yet to exec. It runs on until it does. */
void hold_tracer_start_ahead(struct hold_queue *queue, pid_t pid);

/* For a thread that has asked. It stops before it runs another instruction. */
void hold_tracer_start(struct hold_queue *queue, union hold_request request);
