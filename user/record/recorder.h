/* The sources, joined to the rings that feed them and to the capture that they write. */
#pragma once

#include "record/recorder_state.h"

/* Forks, so call it before there are threads. Clean up even if it fails. */
int recorder_open(struct recorder *recorder, const struct config *config, int capture_fd,
		  struct rotation_state *rotation_state, struct error *err);

/* Starts every source together. The capture's clock starts here. */
void recorder_start(struct recorder *recorder);

/* Takes in the events that have arrived, and probes new code. */
void recorder_poll(struct recorder *recorder);
void recorder_tick(struct recorder *recorder);

/* Returns 0, or the negative errno of a write that has failed. */
int recorder_flush(struct recorder *recorder, uint64_t time_ns);

/* Stops every source, and writes all that is left but the end. Returns when they stopped. */
uint64_t recorder_stop(struct recorder *recorder);

/* Leaves services.keeper removing probes, for the caller to wait on. */
void recorder_cleanup(struct recorder *recorder);
