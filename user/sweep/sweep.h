/* Runs a plan's cells that are not finished yet, and keeps its directory whole after each. */
#pragma once

#include "base/error.h"
#include "sweep/plan.h"

/* With events, it tells of its progress in JSON lines on stdout. Returns a signal's number if one
 * stopped it. */
int sweep_run(const struct plan *plan, bool with_events, struct error *err);
