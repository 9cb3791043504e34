/* The large blocks that are live, each with what has been seen of its use. */
#pragma once

#include "sources/source.h"

struct large_block {
	uint64_t start;
	uint64_t end;
	uint64_t born_ns;
	uint64_t accessed_ns;
	uint64_t looked_ns;
	uint64_t resident_bytes; /* the most at any look */
	uint64_t faulted_bytes;	 /* since the last look */
	struct record record;	 /* its RECORD_USAGE so far */
};

void large_blocks_add(large_block_vec *blocks, const struct block *block);

/* Each writes what was seen, and forgets it. */
void large_blocks_remove(const struct pool_place *place, const struct block *block,
			 uint64_t time_ns);
void large_blocks_remove_all(const struct pool_place *place, uint64_t time_ns);

/* Counts an access to the block that holds the address, and returns it. NULL if there is none. */
struct large_block *large_blocks_access(const large_block_vec *blocks, uint64_t address,
					uint64_t time_ns, enum evidence evidence);

/* What an operator or a system call has read or written. */
struct accessed_bytes {
	uint64_t address;
	uint64_t size_bytes;
	bool is_written;
	enum evidence evidence;
};

void large_blocks_note_bytes(struct process *process, uint64_t time_ns,
			     struct accessed_bytes bytes);

bool large_blocks_exist(const struct process *process);
