/* Why more CPUs stop helping: the parts of each cell's critical path, and which did not shrink. */
#pragma once

#include "analysis/profile.h"
#include "sweep/figures.h"
#include "sweep/plan.h"

/*
 * A list, by time, of `kind`, `line`, `ms_per_request` and `share`. A kind's small parts are summed
 * under an empty line.
 */
cJSON *scaling_parts_of(const struct profile *profile, const struct plan *plan);

/*
 * If scaling stops between the cell before this one, by CPUs, and this one, says so and why.
 * Otherwise returns NULL, as it does if it had stopped earlier. The caller frees it.
 */
char *scaling_explain(const cJSON *cells, const cJSON *cell);
