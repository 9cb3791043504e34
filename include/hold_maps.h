/* How a BPF program asks the recorder to hold a thread, and which threads it asks that for. */
#pragma once

#include <linux/types.h>

#define HOLD_MAX_CPUS 1024
/* After this long, a request's thread has gone on. */
#define HOLD_EXPIRY_NS 100000000

enum hold_stage {
	HOLD_FREE,
	HOLD_ASKED,   /* the thread waits for a listener to take the request */
	HOLD_SEIZING, /* one has taken it, and frees it once the thread is seized */
	HOLD_CLOSED,  /* nothing would answer, so nothing can be asked */
};

enum hold_cause {
	HOLD_FOR_EXEC,
	HOLD_FOR_DATA_MAPPING,
};

/* A request is one word, so that each side changes it atomically. */
union hold_request {
	struct {
		__s64 pid : 28;
		__s64 tid : 28;
		__u64 stage : 4;
		__u64 cause : 4;
	};
	__u64 bits;
};

_Static_assert(sizeof(union hold_request) == sizeof(__u64), "a request is one word");

/* Each CPU has one, since a thread that waits for its answer keeps its CPU. */
struct hold_slot {
	__u64 request; /* a union hold_request */
	__u64 asked_ns;
	__u64 has_listener; /* a real-time one, which runs as soon as the thread can be preempted */
};

/* With inode 0, the key stands for the process: its execs are to be held. */
struct probed_file_key {
	__u64 process;
	__u64 inode;
};

/* The file offsets between which a file's probes lie. */
struct probed_range {
	__u64 first;
	__u64 last;
};
