#include "arch/throughput.h"

#define TURNS 50000
#define STREAMS 8
#define LINE_WORDS 8
#define CHAINS 12 /* enough to hide the latency of two units */
#define EACH_CHAIN(instruction) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\n"
#define VECTORS                                                                                  \
	"xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
		"xmm11", "xmm15"

/* In assembly, so that the figure does not depend on how opscope was compiled. */
#define LOOP(instruction, last)                                                                    \
	({                                                                                         \
		uint64_t turns = TURNS;                                                            \
		__asm__ volatile(                                                                  \
			EACH_CHAIN("xorps %%xmm\\r, %%xmm\\r") "xorps %%xmm15, "                   \
							       "%%xmm15\n1:\n" EACH_CHAIN(         \
								       instruction) "dec %0\njnz " \
										    "1b\n" last    \
			: "+r"(turns)                                                              \
			:                                                                          \
			: VECTORS, "cc");                                                          \
		(uint64_t) TURNS *CHAINS;                                                          \
	})

uint64_t throughput_compute(void)
{
	if (__builtin_cpu_supports("avx512f"))
		return 2 * 16 * LOOP("vfmadd231ps %%zmm15, %%zmm15, %%zmm\\r", "vzeroupper");
	if (__builtin_cpu_supports("fma"))
		return 2 * 8 * LOOP("vfmadd231ps %%ymm15, %%ymm15, %%ymm\\r", "vzeroupper");
	return 2 * 4 * LOOP("mulps %%xmm15, %%xmm\\r\naddps %%xmm15, %%xmm\\r", "");
}

/*
 * Several streams keep the prefetchers at work. Each is an odd number of cache lines long, so that
 * they do not all fall in one set of a cache.
 */
static size_t words_per_stream(size_t size_bytes)
{
	return ((size_bytes / STREAMS / sizeof(uint64_t) / LINE_WORDS - 1) | 1) * LINE_WORDS;
}

/* One word of each cache line brings all of it. */
uint64_t throughput_read(const void *memory, size_t size_bytes)
{
	const volatile uint64_t *words = memory;
	size_t length = words_per_stream(size_bytes);

	for (size_t i = 0; i < length; i += LINE_WORDS) {
#pragma GCC unroll 8
		for (size_t stream = 0; stream < STREAMS; stream++)
			(void)words[stream * length + i];
	}
	return STREAMS * length * sizeof(*words);
}

/* A line that has changed is written back whole. */
uint64_t throughput_update(void *memory, size_t size_bytes)
{
	volatile uint64_t *words = memory;
	size_t length = words_per_stream(size_bytes);

	for (size_t i = 0; i < length; i += LINE_WORDS) {
#pragma GCC unroll 8
		for (size_t stream = 0; stream < STREAMS; stream++)
			words[stream * length + i]++;
	}
	return 2 * STREAMS * length * sizeof(*words);
}
