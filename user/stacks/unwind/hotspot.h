/* Reads what a running HotSpot JVM tells debuggers of its generated code. */
#pragma once

#include <sys/types.h>

#include "stacks/elf/cfi.h"

#define HOTSPOT_MAX_HEAPS 3

/* One part of the code cache. It is divided into segments, and each blob takes a run of them. */
struct hotspot_heap {
	struct address_range reserved;
	uint64_t segment_map;
	uint32_t segment_log2;
};

/* All zero until the JVM has started. */
struct hotspot {
	struct address_range interpreter;
	struct hotspot_heap heaps[HOTSPOT_MAX_HEAPS];
	uint32_t blob_in_block; /* this and the rest are offsets */
	uint32_t name_in_blob;
	uint32_t frame_size_in_blob;
	uint32_t compile_id_in_blob;
};

/* A compiled method or a stub. Zeroed, there is none. */
struct hotspot_blob {
	int32_t frame_words; /* with the return address; 0 or less if it has no one size */
	uint32_t compile_id; /* of a method, which no other has had; 0 for a stub */
	bool only_jumps;     /* to the method that was called, and leaves the stack alone */
};

/* `table` is the address of gHotSpotVMStructs. */
struct hotspot hotspot_read(pid_t pid, uint64_t table);

struct hotspot_blob hotspot_blob_at(const struct hotspot *jvm, pid_t pid, uint64_t pc);
