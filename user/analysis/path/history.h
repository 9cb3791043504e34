/* What each thread did, in order of time. The critical path is a walk through these. */
#pragma once

#include "analysis/waits/waits.h"

/* Past this many intervals and samples, which take 24 bytes each at most, there is no path. */
#define MAX_HISTORY_EVENTS 50000000
/* The state of an interval that the capture lacks. */
#define THREAD_UNSEEN THREAD_STATES

/* It begins where the one before it ends. */
struct interval {
	uint64_t end_ns;
	struct history *waker; /* or NULL */
	uint32_t stack;	       /* of a wait, with all of its frames; or 0 */
	uint8_t state;
	uint8_t reason;
	uint8_t party;
	uint8_t is_guessed; /* the stack is that of a like wait, as stacks were being sampled */
};

struct sighting {
	uint64_t time_ns;
	uint32_t stack; /* with all of its frames */
	uint32_t weight_ns;
};

enum span_kind {
	SPAN_COLLECTION,
	SPAN_GPU_WAIT,
	SPAN_STARTUP,
	SPAN_LATER_COMPILATION, /* not the first at its site */
	SPAN_HANDOVER,
	SPAN_GPU_WORK,
	SPAN_GPU_IDLE,
};

struct span {
	uint64_t start_ns;
	uint64_t end_ns;
	enum span_kind kind;
	union {
		const struct compile_site *site; /* of a later compilation */
		struct history *to;		 /* of a handover */
		struct {
			uint32_t stack; /* that launched the work */
			uint32_t causes;
		} gpu;
	};
};

/* By time, once the histories are finished. They do not overlap. */
typedef vec(struct span) span_vec;

struct history {
	const struct thread_summary *thread;
	struct history *creator; /* NULL if it was there before the recording, or for none */
	uint64_t start_ns;
	vec(struct interval) intervals;
	vec(struct sighting) samples;
	span_vec pauses; /* on a CPU, but collecting garbage or waiting for a GPU */
	/* It waits for another thread, which did not itself wake it, such as a late rank's. */
	span_vec handovers;
	const struct gpu_user *gpu; /* its process's, if it has called CUDA under --device-time */
	span_vec gpu_holds;	    /* the GPU set its pace, whatever it was doing itself */
	uint64_t requests;	    /* waits that a client ended */
	uint64_t first_request_ns;
	uint32_t sampled_stacks[WAIT_REASONS]; /* of the last wait that stood for several */
	bool has_timeout;		       /* of its last wait, if the recording ended in it */

	/* Set by stages_find(). */
	span_vec stages;
	uint64_t marks;			   /* of all its stacks */
	uint64_t work_ns;		   /* on a CPU, apart from start-up and spinning */
	uint64_t spinning_ns;		   /* apart from start-up */
	uint64_t team_from_ns, team_to_ns; /* its first and last samples in a team's calls */

	/* Of the walk. Its time only goes forward, and so do these places in the vecs. */
	size_t next_interval;
	size_t next_sample;
	bool is_waiting;  /* for the thread that the walk is on */
	uint64_t path_ns; /* on a CPU and on the path, apart from start-up */
};

struct histories {
	vec(struct history *) all;
	uint64_t events;
};

/* It begins empty, if the thread has none yet. */
struct history *histories_of(struct histories *histories, struct tasks *tasks, uint64_t process,
			     uint64_t tid);
/* whole_stack is the record's, before any frames were folded away. */
void histories_add(struct histories *histories, struct tasks *tasks, const struct record *record,
		   uint32_t whole_stack);
/* Call it before the path is found. The path takes `to` in place of `from` for that time. */
void history_hand_over(struct history *from, uint64_t start_ns, uint64_t end_ns,
		       struct history *to);
void histories_finish(struct histories *histories);
void histories_cleanup(struct histories *histories);

static inline uint64_t history_end_ns(const struct history *history)
{
	return history->intervals.count ? vec_last(&history->intervals)->end_ns : history->start_ns;
}

static inline uint64_t interval_start_ns(const struct history *history,
					 const struct interval *interval)
{
	return interval == history->intervals.items ? history->start_ns : interval[-1].end_ns;
}

/* The span that holds at that time, or NULL. *until_ns is lowered to when that changes. */
const struct span *span_at(const span_vec *spans, uint64_t time_ns, uint64_t *until_ns);
/* Sorts them, and cuts from each what an earlier one covers. */
void spans_put_in_order(span_vec *spans);
