/* The command to profile: forked early, so that it inherits nothing of ours, and run later. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "sources/config.h"

#define EXIT_OPSCOPE_FAILED 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_BY_SIGNAL 128

struct launch {
	pid_t pid; /* 0 if there is no command */
	int pidfd; /* readable once it has ended */
	int gate;
	bool has_ended;
	int exit_code;
	int signal; /* that killed it, or 0 */
};

/* The child ends without running anything if the recorder does before launch_release(). */
int launch_fork(struct launch *launch, const struct config *config, struct error *err);
void launch_release(struct launch *launch);

/* Returns whether it has ended, after waiting for that long at most. -1 waits for ever. */
bool launch_wait(struct launch *launch, int timeout_ms);

/* Ends a child that was never released. One that was is left alone. */
void launch_cleanup(struct launch *launch);
