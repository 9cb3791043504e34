/*
 * Makes a part of a capture look like a shorter recording. Events are kept or clipped by their own
 * times. Totals, which the recorder writes each second, are shared out where they straddle an end.
 */
#pragma once

#include "capture/reader.h"

/* Set the first three. */
struct range {
	uint64_t from_ns;
	uint64_t to_ns;
	record_visitor *visit;
	bool has_shared_out; /* some totals are estimates */

	uint64_t flushed_ns; /* the time of the last RECORD_TICK */
	struct table spans;  /* a tally of the RECORD_SPANs since then, by node and by name */
};

/* Visits what the range keeps of the record, with times from its own start. */
void range_pass(struct range *range, void *context, struct record *record);
