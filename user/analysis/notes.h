/* What was lost, estimated or unavailable, and what profiling cost, in words for every format. */
#pragma once

#include "analysis/profile.h"

struct note {
	const char *topic;
	char *text;	 /* it can quote the target's names, which are not made printable */
	bool is_routine; /* most recordings have such a note, so a summary leaves it out */
};

typedef vec(struct note) note_vec;

note_vec notes_of(const struct profile *profile);
void notes_cleanup(note_vec *notes);
