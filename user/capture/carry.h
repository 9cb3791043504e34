/* How things stand in a recording, so that a capture which begins in the middle of it is whole. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "capture/records.h"

/* Zeroed, it is empty. */
struct carry {
	struct table processes; /* struct carried, by process, with the session's under 0 */
	uint64_t oom_kills;
};

void carry_note(struct carry *carry, const struct record *record);
/* Visits what stands: the session's records first, and each process's in the order noted. */
void carry_replay(const struct carry *carry, record_visitor *visit, void *context);
void carry_cleanup(struct carry *carry);

/* Whether it holds until one of its type, process and subject replaces it. */
bool record_is_standing(const struct record *record, uint64_t *subject);
