/* The maps and probe cookies of the pools that are traced block by block. */
#pragma once

#include <linux/types.h>

#include "pool_kind.h"

/* What a probed function is, by what its arguments mean. */
enum pool_call {
	CALL_FREE,	     /* (block) */
	CALL_FREE_METHOD,    /* (this, block) */
	CALL_BLOCK_METHOD,   /* (this, block, size), which is told of a block */
	CALL_BLOCK,	     /* (block, size, name), at a USDT site */
	CALL_SAMPLED_BLOCK,  /* (block, size, bytes and blocks that it stands for) */
	CALL_MALLOC,	     /* (size), which like those below gives a block as it returns */
	CALL_NEW,	     /* (size); it can run the program's new-handler */
	CALL_CALLOC,	     /* (count, size) */
	CALL_REALLOC,	     /* (block, size) */
	CALL_REALLOCARRAY,   /* (block, count, size) */
	CALL_MEMALIGN,	     /* (alignment, size) */
	CALL_POSIX_MEMALIGN, /* (&block, alignment, size) */
	CALL_FIRST_HOOK,     /* of an old glibc, which may start the open call over */
};

union pool_cookie {
	struct {
		__u8 pool;
		__u8 call;
		__u16 layout;
		__u8 creates_state; /* the first hit in a process starts its counting */
	};
	__u64 bits;
};

_Static_assert(sizeof(union pool_cookie) == sizeof(__u64), "a cookie is one word");

/* Blocks are matched only within one epoch of one address space. */
struct block_generation {
	__u32 space;
	__u32 epoch;
};

struct block_key {
	__u64 address;
	struct block_generation generation;
};

#define SERIAL_PENDING (~0ULL) /* the block's event is being sent */

struct block_value {
	__u64 bytes; /* this and count are all that the block stands for */
	__u64 count;
	__u64 serial; /* 0 if the ring had no room for the block's event */
};

/* What the kernel counted for a process beyond the events that it sent. */
struct pool_counts {
	__u64 unknown_allocations;
	__u64 unknown_allocated_bytes;
	__u64 unknown_deallocations;
	__u64 unknown_freed_bytes;
	__u64 unmatched_frees;
	__u64 untracked_allocations; /* the block map was full, so their frees will not match */
	__u64 unsent_allocations;    /* as events: a sample that stands for many counts once */
	__u64 unsent_frees;
	__u64 unseen_returns;
	__u64 peak_bytes;
};

struct pool_state_key {
	__u32 process;
	__u32 pool;
};

/* A process's probes count only while it has an entry in the map of these. */
struct pool_state {
	struct block_generation generation;
	__u64 live_bytes;
	__u64 cost_ns;
	struct pool_counts counts;
};
