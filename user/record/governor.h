/* Holds the `auto` sources to the budget, for each process, by taking probes off the costliest. */
#pragma once

#include "record/recorder.h"

/* The governor keeps a cost for each source, in arrays of this size. */
#define MAX_SOURCES 32

void governor_review(struct recorder *recorder, uint64_t time_ns);
