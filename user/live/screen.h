/* The terminal view of `opscope top`. */
#pragma once

#include "live/window.h"

/*
 * Shows the window until the user quits, a signal arrives or the recording ends, and then restores
 * the terminal. signals is a signalfd that also has SIGWINCH.
 */
int screen_run(struct window *window, int signals, struct error *err);
