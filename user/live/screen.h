/* The terminal view of `opscope top`. */
#pragma once

#include "live/window.h"

/* Shows the window until the user quits, a signal arrives or the recording ends. */
int screen_run(struct window *window, struct error *err);
