/*
 * Which allocations are sampled. The bytes that each call site asks for are cut into strata, and
 * one byte of each is picked at random. A block that holds it stands for the whole stratum, so the
 * totals are unbiased, and a site's error is far less than if all sites shared one stream.
 *
 * The library is loaded into programs with any libc, so it has no state but its own, and takes no
 * lock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STREAM_BITS 8
#define BUCKET_BITS 15
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#pragma GCC visibility push(hidden)

/* For each stream, the bytes before the next that is picked. */
extern __thread uint32_t bytes_to_pick[1 << STREAM_BITS];
/* How many sampled blocks each bucket of addresses has, so that most frees cost one load. */
extern uint8_t bucket_counts[1 << BUCKET_BITS];

/*
 * A call site is known by its return address and its depth, which tells a wrapper's callers apart.
 * The hash is linear, so that where a program is loaded does not decide which of its sites collide.
 */
#define THIS_STREAM()                                                                          \
	(((uintptr_t)__builtin_return_address(0) + ((uintptr_t)__builtin_dwarf_cfa() << 24)) * \
		 HASH_MULTIPLIER >>                                                            \
	 (64 - STREAM_BITS))

/* Returns true if the allocation holds no picked byte. Otherwise it must go to sampling_take(). */
INLINE bool sampling_skips(size_t stream, size_t size_bytes)
{
	if (UNLIKELY(size_bytes >= bytes_to_pick[stream]))
		return false;
	bytes_to_pick[stream] -= size_bytes;
	return true;
}

/* Returns block. */
void *sampling_take(size_t index, void *block, size_t size_bytes);

INLINE size_t bucket_of(const void *block)
{
	return (uintptr_t)block * HASH_MULTIPLIER >> (64 - BUCKET_BITS);
}

INLINE bool sampling_may_have(const void *block)
{
	return UNLIKELY(__atomic_load_n(&bucket_counts[bucket_of(block)], __ATOMIC_RELAXED));
}

/* What a sampled block stands for. */
struct sample {
	void *block;
	size_t size_bytes;
	uint32_t weight_bytes; /* 0 if it stands for itself */
	uint32_t count;
};

/* Call it before the block is freed. Returns its sample, whose block is NULL if it was none. */
struct sample sampling_drop(void *block);
/* Records and reports a sample. Call it to undo sampling_drop() when realloc has failed. */
void sampling_restore(struct sample sample);

#pragma GCC visibility pop
