/* Decides when a process's code is offered to the probing sources, and if that is in time. */
#pragma once

#include "record/recorder_state.h"

/* Offers each of the process's files that has not been offered yet. */
void arming_offer(struct recorder *recorder, struct process *process, enum arming arming);

/* Offers new code in processes that are running. */
void arming_offer_new(struct recorder *recorder);

/* Offers the code of the process that is held at an exec. */
void arming_offer_held(struct recorder *recorder, const struct held_thread *held);
