/* The layers of memory, which overlap and are never summed. The numbers are in the capture format.
 */
#pragma once

enum pool_kind {
	POOL_HEAP,
	POOL_TENSOR,
	POOL_CUSTOM,
	POOL_RESIDENT, /* pages, by who first touched them; the ones before it are traced by probes
			*/
	POOL_DEVICE,
	POOL_PINNED, /* the host's memory, locked for a GPU */
	POOL_KINDS,
};

#define TRACED_POOLS POOL_RESIDENT
#define DEFAULT_LARGE_BYTES (1 << 20)
