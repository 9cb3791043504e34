/*
 * What still holds in a recording: its lasting records, and its live blocks. The agent's next
 * capture begins with these, so that it can be read without the ones before it. So does the
 * window of `top`.
 */
#pragma once

#include "base/table.h"
#include "capture/records.h"

/* Zeroed, it is empty. */
struct rotation_state {
	struct table processes; /* struct process_state, by process, with the session's under 0 */
	uint64_t oom_kills;
};

/* Call it for each record that is written. */
void rotation_state_note(struct rotation_state *state, const struct record *record);
/* Visits the session's records, then each process's in the order first noted, all at time 0. */
void rotation_state_replay(const struct rotation_state *state, record_visitor *visit,
			   void *context);
void rotation_state_cleanup(struct rotation_state *state);
