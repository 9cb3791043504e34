#include "sampling.h"

#include "arch/abi.h"
#include "sampler.h"

/* Strata start short, so that a small program has enough samples, and grow with its total. */
#define MIN_STRATUM_BYTES 4096
#define MAX_STRATUM_BYTES (512 << 10)
#define STRATA_PER_TOTAL 1024
#define BUCKET_SAMPLES 7
#define HAS_OVERFLOWED 0x80

struct stream {
	uint32_t stratum_bytes; /* 0 until it is first used */
	uint32_t rest_bytes;	/* of the stratum, from the picked byte on */
};

__thread uint32_t bytes_to_pick[1 << STREAM_BITS];
static __thread struct stream streams[1 << STREAM_BITS];
static __thread uint64_t random_state;
static uint64_t total_bytes;

uint8_t bucket_counts[1 << BUCKET_BITS];
/* By slot first, so that a program with few samples touches few pages. */
static struct sample slots[BUCKET_SAMPLES][1 << BUCKET_BITS];

__asm__(ASM_FUNCTION(SAMPLER_BLOCK, EMULATED_NOTHING) ASM_FUNCTION(SAMPLER_FREE, EMULATED_NOTHING));
void announce(void *block, size_t size_bytes, size_t weight_bytes,
	      size_t count) __asm__(SAMPLER_BLOCK);
void announce_free(void *block) __asm__(SAMPLER_FREE);

/* Seeded by its own address, as a sandbox can forbid both system calls and the CPU's clock. */
static uint64_t random_below(uint64_t limit)
{
	random_state = (random_state + (uintptr_t)&random_state) * HASH_MULTIPLIER + 1;
	random_state ^= random_state >> 32;
	return (random_state * HASH_MULTIPLIER >> 32) * limit >> 32;
}

/* Moves on to the next stratum. Returns how far its picked byte is from the last one. */
static uint64_t pick_next(struct stream *stream)
{
	uint64_t wanted_bytes =
		__atomic_add_fetch(&total_bytes, stream->stratum_bytes, __ATOMIC_RELAXED) /
		STRATA_PER_TOTAL;
	uint64_t before_bytes = stream->rest_bytes, offset;

	stream->stratum_bytes = wanted_bytes < MIN_STRATUM_BYTES   ? MIN_STRATUM_BYTES
				: wanted_bytes > MAX_STRATUM_BYTES ? MAX_STRATUM_BYTES
								   : wanted_bytes;
	offset = random_below(stream->stratum_bytes);
	stream->rest_bytes = stream->stratum_bytes - offset;
	return before_bytes + offset;
}

/* Once a bucket has overflowed, every free in it is reported, and BPF's map tells the samples. */
void sampling_restore(struct sample sample)
{
	size_t bucket = bucket_of(sample.block);
	int slot = 0;

	for (void *none = NULL; slot < BUCKET_SAMPLES; slot++, none = NULL) {
		if (__atomic_compare_exchange_n(&slots[slot][bucket].block, &none, sample.block,
						false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			break;
	}
	if (slot < BUCKET_SAMPLES) {
		slots[slot][bucket] = sample;
		__atomic_add_fetch(&bucket_counts[bucket], 1, __ATOMIC_RELEASE);
	} else {
		__atomic_or_fetch(&bucket_counts[bucket], HAS_OVERFLOWED, __ATOMIC_RELEASE);
	}
	announce(sample.block, sample.size_bytes, sample.weight_bytes ?: sample.size_bytes,
		 sample.count);
}

void *sampling_take(size_t index, void *block, size_t size_bytes)
{
	struct sample sample = { block, size_bytes, .count = 1 };
	struct stream *stream = &streams[index];
	uint64_t to_pick = stream->stratum_bytes ? bytes_to_pick[index] : pick_next(stream);

	bytes_to_pick[index] = to_pick;

	/* A block of two strata or more always holds a picked byte, so it stands for itself. */
	if (size_bytes < 2ULL * stream->stratum_bytes) {
		for (; to_pick < size_bytes; to_pick += pick_next(stream))
			sample.weight_bytes += stream->stratum_bytes;
		bytes_to_pick[index] = to_pick - size_bytes;
		if (!sample.weight_bytes)
			return block;
		sample.count = (sample.weight_bytes + random_below(size_bytes)) / size_bytes;
	} else {
		__atomic_add_fetch(&total_bytes,
				   size_bytes < MAX_STRATUM_BYTES ? size_bytes : MAX_STRATUM_BYTES,
				   __ATOMIC_RELAXED);
	}
	sampling_restore(sample);
	return block;
}

struct sample sampling_drop(void *block)
{
	size_t bucket = bucket_of(block);

	for (int slot = 0; block && slot < BUCKET_SAMPLES; slot++) {
		struct sample sample;

		if (__atomic_load_n(&slots[slot][bucket].block, __ATOMIC_RELAXED) != block)
			continue;
		sample = slots[slot][bucket];
		announce_free(block);
		__atomic_store_n(&slots[slot][bucket].block, NULL, __ATOMIC_RELEASE);
		__atomic_sub_fetch(&bucket_counts[bucket], 1, __ATOMIC_RELAXED);
		return sample;
	}
	if (block && __atomic_load_n(&bucket_counts[bucket], __ATOMIC_RELAXED) & HAS_OVERFLOWED)
		announce_free(block);
	return (struct sample){};
}
