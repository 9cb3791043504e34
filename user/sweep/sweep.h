/* Runs a plan's cells that are not finished yet, and keeps its directory whole after each. */
#pragma once

#include "base/error.h"
#include "sweep/plan.h"

/* with_events prints progress as JSON lines. Returns 0, a failure, or the stopping signal. */
int sweep_run(const struct plan *plan, bool with_events, struct error *err);
