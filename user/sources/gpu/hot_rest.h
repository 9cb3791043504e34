/* The rests of a process's LINKS_HOT probes, which come off for a while to keep the budget. */
#pragma once

#include "sources/source.h"

#define HOT_REST_NS (3 * NS_PER_S)

/* Zeroed, the probes are on. */
struct hot_rest {
	uint64_t since_ns;   /* 0 while they are on */
	uint64_t written_ns; /* up to when its rests are in the capture */
};

/* Takes the probes off, unless they are resting already. */
void hot_rest_begin(struct hot_rest *rest, struct source *source, struct process *process);
/* Records any part of a rest, up to this time, that the capture lacks. */
void hot_rest_write(struct hot_rest *rest, struct source *source, const struct process *process,
		    uint64_t time_ns);
/* Puts the probes back, and returns when they were. If that fails it returns 0, and rests again. */
uint64_t hot_rest_end(struct hot_rest *rest, struct source *source, struct process *process);
