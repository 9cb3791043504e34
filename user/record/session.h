/* One recording, from finding its targets to the exit status: when it starts, and what stops it. */
#pragma once

#include "base/output.h"
#include "base/signals.h"
#include "probe/keeper.h"
#include "record/launch.h"
#include "sources/config.h"

struct recorder;

struct session {
	struct config *config;
	struct output *capture; /* committed once there is something to record */
	/* For a recording in several captures. The hook returns 0 to go on, 1 to stop, or a
	 * failure. */
	struct rotation_state *rotation_state;
	int (*on_tick)(void *context, struct recorder *recorder, uint64_t time_ns,
		       struct error *err);
	void *context;
	void (*on_start)(void); /* may be NULL; called as soon as the targets are being recorded */

	struct launch launch;
	struct keeper keeper;
	struct signals *signals;
	int stop_signal; /* that came for opscope alone, and so leaves the command running */
	bool has_capture;
};

/* Records until it is time to stop. Call session_finish() even if it fails. */
int session_record(struct session *session, struct error *err);

/* Waits until the probes are gone and the command has ended. Returns the status to exit with. */
int session_finish(struct session *session);
