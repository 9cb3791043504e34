/*
 * The collectives of a distributed job. collectives.c sums them, matching.c finds which calls of
 * different ranks are one collective, and stragglers.c who is late for them. docs/ranks.md has
 * more.
 */
#pragma once

#include "analysis/path/path.h"

/* A stretch of time for which a thread is in a call, or waits for one to end. */
struct hold {
	struct history *history; /* NULL if there is none */
	uint64_t start_ns;
	uint64_t end_ns;
};

struct collective_call {
	uint64_t serial;
	uint64_t sequence; /* the same on every rank; or 0, and then it is never matched */
	struct collective_sum *sum;
	struct hold call;
	struct hold wait; /* the first, if it was seen to end */
	uint32_t flags;	  /* enum collective_flag */
};

/* One process's calls of one name and back end. It has no padding, as it is a key. */
struct collective_key {
	const struct process_summary *process;
	uint32_t name;
	uint32_t backend;
};

struct collective_sum {
	struct collective_key key;
	uint64_t calls;
	uint64_t bytes;
	uint64_t total_ns; /* in the calls, and in the waits for them */
	bool lacks_bytes;
};

/* One process's part in one process group. */
struct member {
	struct process_summary *process;
	uint32_t group_name;
	uint32_t backend;
	uint32_t rank;			   /* within the group */
	uint32_t size;			   /* of the group, or 0 if that is not known */
	vec(struct collective_call) calls; /* by serial */

	/* Set by the matching. */
	vec(struct numbered_call {
		uint64_t sequence;
		struct collective_call *call;
	}) numbered;
	size_t next; /* of those, in a walk through its group */
	bool is_matched;
};

/* The members that the evidence shows to be of one group. Ranks may be missing. */
typedef vec(struct member *) member_vec;

struct participant {
	uint64_t held_ns; /* in all of its calls and waits */
	bool has_queued;  /* calls whose waits are a device's, and so are not seen */
	vec(struct hold) holds;
};

/* How long one process was held in collectives that another had yet to enter. */
struct rank_wait {
	const struct process_summary *waiter;
	const struct process_summary *late;
	uint64_t calls; /* that `late` was the last to enter, after `waiter` */
	uint64_t total_ns;
	bool has_queued; /* the time of some of them is not known */
	bool is_partial; /* a rank that is not in the capture may have been later still */
};

/* A rank that others keep waiting for. */
struct straggler {
	const struct process_summary *process;
	uint64_t rounds;      /* from one collective that all ranks meet in to the next */
	uint64_t late_rounds; /* in which it had the most to do */
	double extra_ns;      /* how much more that was than the next rank had */
	double gain_ns;
	double waking_ns;   /* the part of the gain that is in the collectives once it has come */
	double waited_ns;   /* by the rank that waited longest for it */
	double line_ns;	    /* how much longer than that rank it spends on the piece's line */
	struct piece piece; /* zeroed if no line stands out */
	bool is_partial;    /* some of its group is not in the capture */
};

struct collectives {
	vec(const struct collective_sum *) sums; /* by time */
	vec(const struct rank_wait *) waits;	 /* likewise */
	vec(struct straggler) stragglers;
	vec(member_vec) groups;
	uint64_t matched_calls;
	uint64_t matchable_calls; /* neither sends and receives, nor in a group of one */

	struct table sums_by_key;
	struct table members;	   /* by the recorder's id for the group */
	struct table participants; /* by process id */
	struct table waits_by_pair;
};

void collectives_add(struct collectives *collectives, struct profile *profile,
		     const struct record *record);
/*
 * Call it before the path is found. It gives processes the ranks that their groups say, moves the
 * histories of other hosts to one clock, and hands each wait for a late rank over to that rank.
 */
void collectives_finish(struct collectives *collectives, struct profile *profile);
void collectives_cleanup(struct collectives *collectives);

/* NULL if the process was in no collective. */
static inline const struct participant *
collectives_participant(const struct collectives *collectives,
			const struct process_summary *process)
{
	return table_find(&collectives->participants, &process->id);
}

/* The last that is seen of a call: the wait for it, or else the call itself. */
static inline const struct hold *call_last_hold(const struct collective_call *call)
{
	return call->wait.history ? &call->wait : &call->call;
}
