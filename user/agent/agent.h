/* The agent's own process: it keeps a recorder running, and exports and saves what that writes. */
#pragma once

#include "agent/settings.h"
#include "base/error.h"
#include "sources/config.h"

/* The recorder is this program, run again with this option, which lists the pids to follow. */
#define AGENT_RECORDER_OPTION "as-recorder"
/* The first recorder of a command has this one instead, with the pid that waits to run it. */
#define AGENT_FIRST_RECORDER_OPTION "as-first-recorder"

typedef void agent_logger(const char *format, ...);

/* arguments are the agent's own, up to NULL. Returns the status to exit with, or a failure. */
int agent_run(const struct config *config, const struct agent_settings *settings,
	      char *const *arguments, agent_logger *say, struct error *err);
