/*
 * Hot, short operators are probed only in brief windows, spaced to fit the budget. Their counts are
 * scaled by the calls of the operators that stay on, or failing that by CPU time. If 100 of 4,000
 * such calls fell in windows, a windowed operator that was seen 250 times is reported as 10,000.
 */
#pragma once

#include "sources/operators/ops_process.h"

/* Schedules the first window for the operators that have just been moved, under this scale id. */
void ops_windows_begin(struct ops_process *traced, uint32_t scale);
/* Ends the open window, if there is one. */
void ops_windows_interrupt(struct ops_prober *prober, struct ops_process *traced);
/* Opens and closes windows when it is time. Returns when it next is, or UINT64_MAX. */
uint64_t ops_windows_run(struct ops_prober *prober, struct ops_process *traced);
void ops_windows_write_scales(struct ops_prober *prober, const struct ops_process *traced,
			      uint64_t time_ns);
void ops_windows_cleanup(struct ops_prober *prober, struct ops_process *traced);
