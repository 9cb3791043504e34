/*
 * allocate threads   4 threads each call every use_*() 500 times, and leak() 10 times
 * allocate failures  impossible sizes and realloc's edge cases, leaving nothing live
 * allocate race      4 threads pass 20,000 blocks of 100 bytes each to each other to free
 * allocate sites N   N rounds of small, middling and large blocks, whose bytes are as 1:3:6
 * allocate pairs N   prints the nanoseconds that each of N pairs of malloc and free took
 * allocate paced N   100,000 pairs a second, N in all
 * allocate peak      3 MiB and 2 MiB at once; later 4 MiB alone
 * allocate flood N   N blocks of 48 bytes under deep stacks, of which the last 1,000 stay live
 * allocate burst MS  as many blocks as it can in that much CPU time, and then a sleep
 */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "workload.h"

#define THREADS 4
#define ROUNDS 500
#ifdef LARGE
__asm__(".pushsection .text; .skip 16 << 20; .popsection");
#endif

#define KEPT 1000

static void *volatile sink;

#define USE(name, call)                   \
	static KEEP void use_##name(void) \
	{                                 \
		void *block = NULL;       \
		call;                     \
		sink = block;             \
		free(block);              \
	}

USE(malloc, block = malloc(100))
USE(calloc, block = calloc(7, 30))
USE(realloc, block = realloc(realloc(block, 50), 5000))
USE(reallocarray, block = reallocarray(block, 11, 13))
USE(memalign, block = memalign(256, 300))
USE(aligned_alloc, block = aligned_alloc(64, 640))
USE(posix_memalign, (void)!posix_memalign(&block, 128, 777))
USE(valloc, block = valloc(1234))
#ifdef __GLIBC__
USE(pvalloc, block = pvalloc(4321))
#else
USE(pvalloc, block = valloc(4321))
#endif

static KEEP void leak(void)
{
	sink = malloc(1000);
}

static void *use_all(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		use_malloc();
		use_calloc();
		use_realloc();
		use_reallocarray();
		use_memalign();
		use_aligned_alloc();
		use_posix_memalign();
		use_valloc();
		use_pvalloc();
		if (i % 50 == 0)
			leak();
	}
	return NULL;
}

static void run_threads(void *(*work)(void *))
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static KEEP void *race(void *unused)
{
	static void *_Atomic passed[16];

	for (int i = 0; i < 20000; i++)
		free(atomic_exchange(&passed[i % 16], malloc(100)));
	for (int i = 0; i < 16; i++)
		free(atomic_exchange(&passed[i], NULL));
	return NULL;
}

USE(small, block = malloc(40))
USE(middling, block = calloc(3, 200))
USE(large, block = malloc(12000))

static void use_sites(void)
{
	for (int i = 0; i < 50; i++) {
		use_small();
		if (i % 5 == 0)
			use_middling();
	}
	use_large();
}

/* The first tenth is not timed, as every profiler has a warm-up. */
static KEEP void time_pairs(long count, int is_paced)
{
	double start_ms = clock_ms(CLOCK_MONOTONIC);
	static void *blocks[KEPT];

	for (long i = is_paced ? 0 : -count / 10; i < count; i++) {
		if (!i)
			start_ms = clock_ms(CLOCK_MONOTONIC);
		while (is_paced && clock_ms(CLOCK_MONOTONIC) < start_ms + (double)i / 100)
			;
		free(blocks[(i + count) % KEPT]);
		blocks[(i + count) % KEPT] = malloc(16 + (i & 15) * 16);
	}
	printf("%.2f\n", (clock_ms(CLOCK_MONOTONIC) - start_ms) * 1e6 / (double)count);
}

static KEEP int fail_and_resize(size_t impossible, size_t nothing)
{
	void *block = NULL;

	if (malloc(impossible) || calloc(impossible, 4) || !posix_memalign(&block, 3, 8))
		return 1;
	block = realloc(realloc(block, 10), 2000);
	if (realloc(block, impossible) || reallocarray(block, 1UL << 32, impossible & 1UL << 32))
		return 1;
	/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): that is what is tested */
	free(realloc(block, nothing)); /* some allocators give a block of no bytes */
	return 0;
}

static KEEP void *hold_three(void)
{
	return malloc(3 << 20);
}

static KEEP void hold_two(void)
{
	free(sink = malloc(2 << 20));
}

static KEEP void hold_four_later(void)
{
	free(sink = malloc(4 << 20));
}

static KEEP void flood(long count, int depth) /* NOLINT(misc-no-recursion) */
{
	static void *blocks[KEPT];

	if (depth) {
		flood(count, depth - 1);
		return;
	}
	for (long i = 0; i < count; i++) {
		free(blocks[i % KEPT]);
		blocks[i % KEPT] = malloc(48);
	}
}

static KEEP void burst(long ms)
{
	double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + (double)ms;

	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms)
		flood(20, 0);
	usleep(300000);
}

int main(int argc, char **argv)
{
	void *early = getenv("PAUSE") ? malloc(64) : NULL;

	pause_at("ready");
	free(early);
	if (is_mode(argc, argv, "failures"))
		return fail_and_resize(SIZE_MAX / 2, 0);
	if (is_mode(argc, argv, "threads"))
		run_threads(use_all);
	if (is_mode(argc, argv, "race"))
		run_threads(race);
	for (long i = 0; is_mode(argc, argv, "sites") && i < argument(argc, argv, 2, 0); i++)
		use_sites();
	if (is_mode(argc, argv, "pairs") || is_mode(argc, argv, "paced"))
		time_pairs(argument(argc, argv, 2, 1), is_mode(argc, argv, "paced"));
	if (is_mode(argc, argv, "flood"))
		flood(argument(argc, argv, 2, KEPT), (int)argument(argc, argv, 3, 40));
	if (is_mode(argc, argv, "burst"))
		burst(argument(argc, argv, 2, 1));
	if (is_mode(argc, argv, "peak")) {
		void *block = hold_three();

		hold_two();
		free(block);
		hold_four_later();
	}
	pause_at("done");
	print_cpu_time();
	return 0;
}
