/* The heap source's maps and probe cookies. */
#pragma once

#include <linux/types.h>

/* Entry points, by what their arguments mean. */
enum heap_call {
	HEAP_FREE,	     /* (block) */
	HEAP_MALLOC,	     /* (size) */
	HEAP_CALLOC,	     /* (count, size) */
	HEAP_REALLOC,	     /* (block, size) */
	HEAP_REALLOCARRAY,   /* (block, count, size) */
	HEAP_MEMALIGN,	     /* (alignment, size) */
	HEAP_POSIX_MEMALIGN, /* (&block, alignment, size) */
};

union heap_cookie {
	struct {
		__u16 account;
		__u8 call;
		__u8 stepped;
	};
	__u64 bits;
};

struct heap_key {
	__u64 address;
	__u64 space;
};

#define HEAP_SERIAL_PENDING (~0ULL) /* the block is being announced */

struct heap_block {
	__u64 size_bytes;
	__u64 serial; /* 0 if the ring had no room to announce the block */
};

/* What the kernel counted for a process beyond the events that it sent. */
struct heap_counts {
	__u64 unknown_allocations;
	__u64 unknown_allocated_bytes;
	__u64 unknown_deallocations;
	__u64 unknown_freed_bytes;
	__u64 unmatched_frees;
	__u64 untracked_allocations; /* the block map was full, so their frees will not match */
	__u64 unsent_frees;
	__u64 peak_bytes;
};

struct heap_account {
	__u32 active;
	__u32 space; /* which address space the live figures describe */
	__u64 live_bytes;
	__u64 live_blocks;
	__u64 cost_ns;
	struct heap_counts counts;
};
