/*
 * Takes probes out of a process before they can harm it, once the kernel has stopped honouring
 * them, and when they would only keep a file open. If the code can still run, the sources say that
 * their figures are partial.
 */
#pragma once

#include "record/recorder_state.h"

/* For the events that bear on probes. It ignores the others. */
void disarming_consume(struct recorder *recorder, struct process *process,
		       const struct event *event);

/* Removes the probes that the process's hazards rule out, and waits until they are gone. */
void disarming_for_hazards(struct recorder *recorder, struct process *process);

/* Call it each tick. It lets go of the files that processes no longer map. */
void disarming_review(struct recorder *recorder, uint64_t time_ns);

/* If the keeper has died, it tells the sources that their probes have gone. */
void disarming_check_keeper(struct recorder *recorder);
