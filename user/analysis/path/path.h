/*
 * The critical path: one account of the elapsed time. It follows the job's leading thread. A wait
 * that another thread ended belongs to what that thread was doing meanwhile, and so on. Only a wait
 * that nobody in the capture ended is the disk's, the network's or a timer's. docs/path.md has
 * more.
 */
#pragma once

#include "analysis/path/history.h"

struct profile;

enum path_kind {
	PATH_CPU,
	PATH_RUNQUEUE,
	PATH_SLEEP,
	PATH_LOCK,
	PATH_DISK,
	PATH_NETWORK,
	PATH_PIPE,
	PATH_GPU,
	PATH_OTHER,
	PATH_UNKNOWN,
	/* The rest are not the program's work. */
	PATH_IDLE,
	PATH_STARTUP,
	PATH_PROFILER,
	PATH_KINDS,
};

/* What a piece of the path was spent in, or what a thread that waited for it was in. */
enum path_cause {
	FOR_LOADER = 1 << 0,
	FOR_COLLECTIVE = 1 << 1,
	FOR_GIL = 1 << 2,
	FOR_CONTENDED_LOCK = 1 << 3,
	FOR_COLLECTION = 1 << 4,
	FOR_RECOMPILATION = 1 << 5,
	FOR_BLOCKED_LOOP = 1 << 6, /* a callback of an event loop waits */
	FOR_TEAM = 1 << 7,	   /* a call whose work a pool's threads share */
	/* The recording has only a part of the wait, so there is no telling whom it was for. */
	FOR_CUT_WAIT = 1 << 8,
	/* A GPU is idle: for long, between two launches, or since the host waited for it. */
	FOR_IDLE_GPU = 1 << 9,
	FOR_LAUNCHES = 1 << 10,
	FOR_DRAINED_GPU = 1 << 11,
	FOR_GPU_WORK = 1 << 12, /* a kernel or a copy, which may be one of the next two */
	FOR_PAGEABLE_COPY = 1 << 13,
	FOR_EXPOSED_COMMUNICATION = 1 << 14,
	/* Only during the walk: see turns.h. */
	FOR_REST = 1 << 29,
	FOR_TURN = 1 << 30,
};

enum phase {
	PHASE_DATA,
	PHASE_FORWARD,
	PHASE_BACKWARD,
	PHASE_OPTIMIZER,
	PHASE_COMMUNICATION,
	PHASE_OTHER,
	PHASES,
	PHASE_NONE = PHASES, /* it is outside of the steps */
};

/* All of the path's time that is alike in these respects. It has no padding, as it is a key. */
struct piece_key {
	struct history *history;
	uint32_t stack; /* the thread's own, or 0 */
	uint32_t asker; /* the stack of a thread that waited for it, which has the line; or 0 */
	uint32_t causes;
	uint8_t kind;
	uint8_t phase;
	uint8_t party;	       /* of a wait for a CPU */
	uint8_t is_asked_here; /* the asker is of the same process */
};

struct piece {
	struct piece_key key; /* its stacks are as reports show them */
	uint64_t total_ns;
	uint32_t frame; /* the line to change, or 0 */
};

/* The pieces of one kind, thread and line. */
struct path_part {
	const struct thread_summary *thread;
	enum path_kind kind;
	uint32_t frame;
	uint64_t total_ns;
};

typedef vec(struct piece) piece_vec;

struct path {
	enum status status;
	const char *reason; /* why it is not exact */
	const struct thread_summary *lead;
	uint64_t total_ns;
	uint64_t work_ns; /* without idling, start-up, the profiler and cut waits */
	uint64_t kind_ns[PATH_KINDS];
	uint64_t phase_ns[PHASES]; /* of the work within the steps */
	piece_vec pieces;
	vec(struct path_part) parts; /* by time */
	uint64_t collections;	     /* of garbage, within the work */
	uint64_t max_collection_ns;
	struct table compile_sites; /* see stages.h */
};

/* The profile's tasks, quality and steps must be finished. */
void path_find(struct path *path, struct profile *profile);
/* After that: the pieces of a path that another thread leads. Free them with vec_free(). */
piece_vec path_pieces_from(struct profile *profile, struct history *lead);
void path_cleanup(struct path *path);

static inline bool piece_is_work(const struct piece *piece)
{
	return piece->key.kind < PATH_IDLE && !(piece->key.causes & FOR_CUT_WAIT);
}

const char *path_kind_name(enum path_kind kind);
const char *phase_name(enum phase phase);

/* Some of the path's time, and the line that has most of it. */
struct path_sum {
	double total_ns;
	double kind_ns[PATH_KINDS];
	double line_ns;
	const struct piece *largest; /* of that line's pieces, or NULL if there is no time */
};

typedef bool piece_test(const struct piece *piece, const void *context);

/* Sums those pieces of the work that pass the test. */
struct path_sum path_sum(const struct profile *profile, piece_test *test, const void *context);
/* Those that have this cause. */
struct path_sum path_sum_of_cause(const struct profile *profile, enum path_cause cause);
