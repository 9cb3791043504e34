/* The bytes of a capture, as the writer and the reader share them. All are little-endian. */
#pragma once

#include <stdint.h>

#define CAPTURE_MAGIC "\x89OPSCOPE"
#define CAPTURE_VERSION 1

/* The writer ends a chunk at the first size, and the reader refuses one past the second. */
#define CHUNK_TARGET_BYTES (1 << 20)
#define CHUNK_MAX_BYTES (4 << 20)

/* Deeper than anything that the recorder writes, and a bound on the work that one record asks. */
#define CAPTURE_MAX_STACK_DEPTH 8192

struct capture_header {
	char magic[8];
	uint32_t version;
	uint32_t checksum; /* XXH32 of the fields above */
};

/* Then one zstd frame of whole records. */
struct chunk_header {
	uint32_t stored_bytes;
	uint32_t checksum; /* XXH32 of the frame */
};
