/* Holds the `auto` sources to the budget, for each process, by taking probes off the costliest. */
#pragma once

#include "record/recorder_state.h"

void governor_review(struct recorder *recorder, uint64_t time_ns);
