/* Finds which processes are the ranks of one group, and which of their calls are one collective. */
#pragma once

#include "analysis/ranks/collectives.h"

/* Fills collectives->groups, and moves the calls and the histories of each host to one clock. */
void matching_find_groups(struct collectives *collectives, struct profile *profile);

/* A walk through the collectives that every member of a group was seen in. One at a time. */
struct meeting {
	const member_vec *group;
	const struct collective_call **calls; /* by member */
	size_t last;			      /* the member that entered last */
};

struct meeting meeting_begin(const member_vec *group);
bool meeting_next(struct meeting *meeting);
void meeting_cleanup(struct meeting *meeting);
