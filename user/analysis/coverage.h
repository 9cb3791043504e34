/* When each source was on, and how much the sources slowed the targets. */
#pragma once

#include "capture/dictionary.h"
#include "capture/records.h"
#include "capture/source_id.h"

/* A time in which a source was off, to keep the budget. */
struct rest {
	uint64_t start_ns;
	uint64_t end_ns;
};

/* By time. Those that touch are joined. */
typedef vec(struct rest) rest_vec;

struct coverage {
	struct table rests;	/* a rest_vec, by source, origin and process */
	struct table slowdowns; /* struct slowdown, by process; or 0 for what all share */
};

/* Takes the records about rests and slowdowns, and ignores the others. */
void coverage_add(struct coverage *coverage, const struct dictionary *dictionary, uint32_t origin,
		  const struct record *record);
void coverage_cleanup(struct coverage *coverage);

/* A source's rests for one process, or with 0 those for all of an origin's. Never NULL. */
const rest_vec *coverage_rests(const struct coverage *coverage, enum source_id source,
			       uint32_t origin, uint64_t process);
/* The share of a time in which a source was on, wherever it rested most. */
double coverage_share(const struct coverage *coverage, enum source_id source, uint64_t duration_ns);
/* By how much the worst thread was slowed, as a share of its own time; or NAN. */
double coverage_slowdown(const struct coverage *coverage, uint64_t duration_ns);
