/* How things stand in a recording, so that a capture which begins in the middle of it is whole. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "capture/records.h"

/* Zeroed, it is empty. */
struct rotation_state {
	struct table processes; /* struct carried, by process, with the session's under 0 */
	uint64_t oom_kills;
};

void rotation_state_note(struct rotation_state *rotation_state, const struct record *record);
/* Visits what stands: the session's records first, and each process's in the order noted. */
void rotation_state_replay(const struct rotation_state *rotation_state, record_visitor *visit,
			   void *context);
void rotation_state_cleanup(struct rotation_state *rotation_state);

/* Whether it holds until one of its type, process and subject replaces it. */
bool record_is_standing(const struct record *record, uint64_t *subject);
