/*
 * One fault each, for half a second. With "healthy" after the mode, like work without the fault.
 *
 * planted compute   a scope that does nothing but arithmetic; or very little of it
 * planted stream    a scope that reads twice the last cache over and over; or very little
 * planted hot       one scope with most of the time; or five with the same
 * planted input     reads a byte of its input before each of 50 steps
 * planted lock      two threads that work under one lock; or outside of it
 * planted large     one block of 256 MiB; or 256 of 1 MiB
 * planted phases    a second in `early`, and then one in `late`
 * OVERSTATED (1) multiplies the FLOPs that `compute` declares.
 */
#include <pthread.h>
#include <sys/param.h>

#include "opscope.h"
#include "workload.h"

#define MIB (1L << 20)
#define STEPS 25
#define TURNS 1000000
#define CHAINS 10

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile float sink;
static int is_healthy;

/* Defines a function that multiplies and adds vectors of that width, and returns its FLOPs. */
#define MULTIPLY(name, features, width)                                                     \
	__attribute__((target(features))) static KEEP long name(void)                       \
	{                                                                                   \
		typedef float lanes __attribute__((vector_size(4 * (width))));              \
		lanes sums[CHAINS], factor = (lanes){} + sink;                              \
                                                                                            \
		for (int i = 0; i < CHAINS; i++)                                            \
			sums[i] = factor + (float)i;                                        \
		for (int turn = 0; turn < TURNS; turn++) {                                  \
			_Pragma("GCC unroll 10") for (int i = 0; i < CHAINS; i++) sums[i] = \
				sums[i] * factor + factor;                                  \
		}                                                                           \
		for (int i = 0; i < CHAINS; i++)                                            \
			sink = sums[i][0];                                                  \
		return 2L * CHAINS * TURNS * (width);                                       \
	}
/* The machine's peak is that of its widest vectors, and narrower ones reach only half of it. */
MULTIPLY(multiply_8, "avx2,fma", 8)
MULTIPLY(multiply_16, "avx512f", 16)

static void compute(void)
{
	for (double end_ms = clock_ms(CLOCK_MONOTONIC) + 500; clock_ms(CLOCK_MONOTONIC) < end_ms;) {
		OPSCOPE_SCOPE("multiply");
		long flops = __builtin_cpu_supports("avx512f") ? multiply_16() : multiply_8();

		burn(is_healthy * 40);
		OPSCOPE_WORK(flops * setting("OVERSTATED", 1), 1000);
	}
}

static void stream(void)
{
	/* Some Xeons have a cache of over 256 MiB, and what fits there is not held by memory. */
	long large_bytes = MAX(256 * MIB, 2 * sysconf(_SC_LEVEL3_CACHE_SIZE));
	size_t size_bytes = is_healthy ? MIB : large_bytes;
	double start_ms = clock_ms(CLOCK_MONOTONIC);
	volatile char *bytes = memset(malloc(size_bytes), 1, size_bytes);
	/* However slowly this machine gives it the pages, reading them takes most of the run. */
	double end_ms = start_ms + 500 + 4 * (clock_ms(CLOCK_MONOTONIC) - start_ms);

	while (clock_ms(CLOCK_MONOTONIC) < end_ms) {
		OPSCOPE_SCOPE("stream");
		/* A single stream would be held by the latency of memory, and not its bandwidth. */
		for (size_t i = 0; i < size_bytes / 4; i += 64) {
			for (size_t quarter = 0; quarter < 4; quarter++)
				(void)bytes[quarter * size_bytes / 4 + i];
		}
		burn(is_healthy * 10);
		OPSCOPE_WORK(size_bytes / 64, size_bytes);
	}
}

static void hot(void)
{
	const char *const names[] = { "tokenise", "pad", "sort", "score", "rank" };

	for (int step = 0; step < STEPS; step++) {
		OPSCOPE_SCOPE(names[step % 5]);
		burn(is_healthy ? 20 : step % 5 ? 5 : 80);
	}
}

static KEEP void next_batch(FILE *feed)
{
	sink = (float)fgetc(feed);
}

static void input(void)
{
	for (int step = 0; step < 2 * STEPS; step++) {
		next_batch(stdin);
		burn(10);
	}
}

static KEEP void *update(void *unused)
{
	for (int step = 0; step < STEPS; step++) {
		pthread_mutex_lock(&mutex);
		burn(is_healthy ? 0 : 10);
		pthread_mutex_unlock(&mutex);
		burn(is_healthy ? 10 : 0.1);
	}
	return unused;
}

static KEEP void large(void)
{
	long count = is_healthy ? 256 : 1;
	void *blocks[256];

	for (long i = 0; i < count; i++)
		blocks[i] = memset(malloc(256 * MIB / count), 1, 256 * MIB / count);
	usleep(500000);
	for (long i = 0; i < count; i++)
		free(blocks[i]);
}

#define PHASE(name)                                         \
	static KEEP void name(int step)                     \
	{                                                   \
		OPSCOPE_SCOPE(#name);                       \
		free(memset(malloc(step % 100 + 1), 1, 1)); \
		burn(10);                                   \
	}
PHASE(early)
PHASE(late)

int main(int argc, char **argv)
{
	pthread_t thread;

	is_healthy = argc > 2;
	if (is_mode(argc, argv, "compute"))
		compute();
	else if (is_mode(argc, argv, "stream"))
		stream();
	else if (is_mode(argc, argv, "hot"))
		hot();
	else if (is_mode(argc, argv, "input"))
		input();
	else if (is_mode(argc, argv, "large"))
		large();
	else if (is_mode(argc, argv, "lock"))
		return pthread_create(&thread, NULL, update, NULL) || update(NULL) ||
		       pthread_join(thread, NULL);
	for (int step = 0; is_mode(argc, argv, "phases") && step < 200; step++)
		(step < 100 ? early : late)(step);
	return 0;
}
