/* What the sources in this folder know of one program, and share. No other source touches it. */
#pragma once

#include "base/page_set.h"
#include "base/trend.h"
#include "pool_kind.h"

/* A larger block is counted, and its pages are not looked at. */
#define MAX_BLOCK_BYTES (1ULL << 38)

struct block {
	uint64_t address;
	uint64_t size_bytes;
	uint64_t born_ns;
	uint32_t weight_bytes; /* with count, 0 unless it is a sample */
	uint32_t count;
	uint32_t stack;
	uint32_t layer;
};

/* Where a process's blocks of a pool go, and come from. */
struct pool_place {
	struct source *source;
	struct process *process;
	enum pool_kind kind;
};

typedef vec(struct large_block) large_block_vec;

struct live_blocks {
	struct table by_serial; /* struct block */
	large_block_vec large;	/* by address */
	uint64_t live_bytes;
	struct trend trend;
	/* Frees that were inferred from the kernel's map, less those whose event came after all. */
	int64_t inferred_frees;
	bool is_whole; /* it has every block since the program began */
};

/* Of a Python program's objects. */
struct census_plan {
	uint64_t count; /* so far */
	uint64_t first_ns;
	uint64_t last_ns;
	uint64_t next_ns;	  /* at the earliest, for steady growth */
	uint64_t anonymous_bytes; /* at the last */
};

/* As of the last look at the process's mappings. */
struct kept_shared_memory {
	uint64_t bytes;
	uint64_t resident_bytes;
	uint64_t virtual_bytes;
	uint64_t looked_ns;
};

/* See copies.h. */
struct copied_pages {
	bool is_examined;
	pid_t parent;	 /* 0 unless it is a fork that has not called exec */
	int64_t balance; /* faults less new pages, that have not been taken for copies */
	uint64_t pages;
	uint64_t carried_faults; /* of samples with no new page, for the next one that has some */
};

/* Where the last look at its large blocks ran out of time, or zeros. */
struct look_place {
	int pool;
	uint64_t address;
};

struct process_memory {
	struct live_blocks pools[TRACED_POOLS];
	struct page_set heap_pages; /* that have held a block, and are still mapped */
	unsigned int allocators;    /* enum allocator_kind */
	uint64_t loaded_ns;	    /* when it was last seen to load code */
	uint64_t ran_ns;	    /* when the last event came from it */
	uint64_t looked_ns;	    /* when its heap last had a turn to be surveyed */
	struct look_place next_look;
	bool is_ending;

	/* Resident memory since start-up, and how steady growth in it is being looked into. */
	struct trend resident;	/* with the untouched shared memory that it keeps */
	struct trend anonymous; /* the part of that which is no file's */
	struct growth growth;
	uint64_t growing_since_ns;
	uint64_t tensors_watched_until_ns; /* the heap, which costs far more, waits for them */
	struct census_plan census;
	uint64_t virtual_bytes;
	uint64_t resident_shared_bytes;
	struct kept_shared_memory shared;
	struct copied_pages copied;
};

/* Of the shared memory that it keeps, what is not resident in this process. */
static inline uint64_t process_memory_untouched_bytes(const struct process_memory *memory)
{
	return memory->shared.bytes - MIN(memory->resident_shared_bytes, memory->shared.bytes);
}

void live_blocks_cleanup(struct live_blocks *blocks);
void process_memory_cleanup(struct process_memory *memory);
/* Long work would then keep the recorder from probing new code in time. */
bool process_memory_is_loading(const struct process_memory *memory);
