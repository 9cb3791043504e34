/* What was lost, estimated or unavailable, and what profiling cost, in words that every format
 * shares. */
#pragma once

#include "analysis/profile.h"

struct note {
	const char *topic;
	char *text; /* it can quote the target's names, which are not made printable */
};

typedef vec(struct note) note_vec;

note_vec notes_of(const struct profile *profile);
void notes_cleanup(note_vec *notes);

/* For a terminal: one paragraph each. */
void notes_print(FILE *out, const struct profile *profile);
void notes_print_one(FILE *out, const struct note *note);
