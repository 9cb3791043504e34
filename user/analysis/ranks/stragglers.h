/* Finds the ranks that have more to do than their peers, time after time, and what that is. */
#pragma once

#include "analysis/ranks/collectives.h"

/* Fills collectives->stragglers. The path must have been found. */
void stragglers_find(struct collectives *collectives, struct profile *profile);
