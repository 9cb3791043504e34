#include "arch/throughput.h"

#define TURNS 500000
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

/* One word of each cache line brings all of it. Four streams keep the prefetchers at work. */
void throughput_read(const void *memory, size_t size_bytes)
{
	const volatile uint64_t *words = memory;
	size_t quarter = size_bytes / 4 / sizeof(*words);

	for (size_t i = 0; i < quarter; i += 64 / sizeof(*words))
		(void)(words[i] + words[quarter + i] + words[2 * quarter + i] +
		       words[3 * quarter + i]);
}
