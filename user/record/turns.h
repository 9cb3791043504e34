/*
 * The sources whose hooks are over the budget rest, and come on together for short turns. A turn
 * is a sample of what they see, and shows what they would cost now. One that fits stays on.
 */
#pragma once

#include "record/budget.h"
#include "sources/source.h"

struct turns {
	vec(struct turn_taker {
		struct source *source;
		uint64_t resting_ns; /* from when its rest has yet to be written; 0 in a turn */
	}) members;
	bool is_turn;
	uint64_t due_ns; /* when the turn or the rest ends */
	/* What has happened in this turn. */
	struct statement recording;
	struct statement busiest_cpu;
};

/* Rests a source that may keep only that share of what it costs. */
void turns_join(struct turns *turns, struct source *source, double kept_share);
/* Takes the latest statements of the two accounts. */
void turns_add(struct turns *turns, const struct statement *recording,
	       const struct statement *busiest_cpu);
/* Begins or ends a turn, if that is due. */
void turns_take(struct turns *turns, struct account *recording, struct account *busiest_cpu,
		const enum leeway *leeways, uint64_t time_ns);
/* Ends every rest, as before the recording stops. */
void turns_end(struct turns *turns);
/* Writes the rests so far. */
void turns_flush(struct turns *turns, uint64_t time_ns);
