/*
 * Where switches were followed only in turns, samples show the path's time on a CPU in the rests
 * between them, and nothing shows its waits. Those are estimated from the turns.
 */
#pragma once

#include "analysis/coverage.h"
#include "analysis/path/path.h"

/* FOR_REST, FOR_TURN or 0, as holds at that time. *until_ns is lowered to when that changes. */
uint32_t turns_cause_at(const rest_vec *rests, uint64_t time_ns, uint64_t *until_ns);

/*
 * Takes the time by struct piece_key. Gives the rests' unknown time to the pieces that the turns
 * predict and that the rests lack, and takes the two causes away. The total stays as it was.
 */
void turns_fill_rests(struct table *pieces);
