/* How a BPF program asks the recorder to hold a thread, and which threads it asks that for. */
#pragma once

#include <linux/types.h>

enum hold_stage {
	HOLD_FREE,
	HOLD_ASKED,   /* the thread waits in the kernel, for a tracer to take the request */
	HOLD_SEIZING, /* a tracer has taken it */
	HOLD_SEIZED,  /* the thread will stop before it runs another instruction */
};

enum hold_cause {
	HOLD_FOR_EXEC,
	HOLD_FOR_DATA_MAPPING,
};

/* There is one request at a time. It is one word, so that each side changes it atomically. */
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
