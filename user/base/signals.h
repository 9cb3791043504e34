/*
 * Signals for a command that has to stop in good order. They are read from a descriptor, as from a
 * signalfd, but pass through a thread, which sees to it that a request to stop is always met:
 *
 * - If the main thread then sleeps for a second while an output is full, as when a pipe's reader
 *   has stalled, writes to that output fail from then on, and the orderly stop goes on.
 * - If it sleeps for 15 seconds on anything else after SIGTERM, the process dies of that signal.
 */
#pragma once

#include <sys/signalfd.h>

#include "base/error.h"
#include "base/util.h"

struct signals;

/*
 * Takes SIGINT, SIGTERM, SIGHUP unless it is ignored, and the others, which end with 0. Also blocks
 * SIGPIPE and SIGXFSZ, so that a write fails in their place. This lasts until the process exits, so
 * call it once, from the main thread, before any other thread starts and after forking a command
 * that must inherit none of it.
 */
int signals_take(struct signals **taken, const int *others, struct error *err);

/* It is readable while a signal waits. */
int signals_fd(const struct signals *signals);
/* Returns false if no signal waits. */
bool signals_next(struct signals *signals, struct signalfd_siginfo *info);
/* Whether a signal has asked us to stop, at least a second ago. */
bool signals_are_overdue(const struct signals *signals);

/* Names one more output that may stall, beside standard output and standard error, or -1. */
void signals_watch_output(struct signals *signals, int fd);

/*
 * For long work that leaves nothing to clean up. If SIGINT or SIGTERM comes while this is set, and
 * it is still set a second later, the process dies of that signal.
 */
void signals_set_abandonable(struct signals *signals, bool is_abandonable);
