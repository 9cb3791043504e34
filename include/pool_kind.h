/* The layers of memory, which overlap and are never summed. The numbers are in captures. */
#pragma once

enum pool_kind {
	POOL_HEAP,
	POOL_TENSOR,
	POOL_CUSTOM,
	POOL_RESIDENT, /* pages, by the stack that first touched them */
	POOL_DEVICE,
	POOL_PINNED, /* the host's memory, locked for a GPU */
	POOL_DEVICE_TENSOR,
	POOL_KINDS,
};

#define TRACED_POOLS (POOL_CUSTOM + 1) /* the first ones, whose blocks bpf/pool.bpf.c sees */
#define DEFAULT_LARGE_BYTES (1 << 20)
