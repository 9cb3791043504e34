#include "host/benchmark.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "arch/machine.h"
#include "base/proc.h"

#define MIN_MEMORY_BYTES (256L << 20)
#define MAX_MEMORY_BYTES (1L << 30)
#define PIECE_BYTES (2L << 20) /* of memory, between two looks at the clock */
#define STREAMS 8
#define LINE_WORDS 8
#define ROUND_NS (12 * NS_PER_MS)
#define ROUNDS (3 * ARRAY_SIZE(loops))
/* A round counts only if its threads were on their CPUs for this much of it. */
#define MIN_CPU_SHARE 0.9

static const struct loop {
	enum peak_kind kind;
	bool writes;
} loops[] = { { PEAK_F32 },	 { PEAK_BF16 },		{ PEAK_INT8 },
	      { PEAK_MEMORY },	 { PEAK_MEMORY, true }, { PEAK_L3 },
	      { PEAK_L3, true }, { PEAK_L2 },		{ PEAK_L2, true } };

struct round {
	double rate;
	double cpu_share;
};

struct worker {
	pthread_t thread;
	pthread_barrier_t *start;
	char *memory;
	size_t size_bytes;
	size_t next_bytes; /* the offset of its next piece */
	struct round rounds[ROUNDS];
};

int benchmark_cpu_count(void)
{
	scoped(vec) id_vec cpus = proc_allowed_cpus();

	return MAX((int)cpus.count, 1);
}

size_t benchmark_memory_bytes(void)
{
	long size_bytes =
		MIN(MAX(MIN_MEMORY_BYTES, 4 * sysconf(_SC_LEVEL3_CACHE_SIZE)), MAX_MEMORY_BYTES);

	return roundup(size_bytes, PIECE_BYTES * benchmark_cpu_count());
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
static uint64_t read_memory(const void *memory, size_t size_bytes)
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
static uint64_t update_memory(void *memory, size_t size_bytes)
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

/* Half of the second cache stays in it, and four times that cache is mostly in the third. */
static size_t bytes_for_cache(const struct worker *worker, enum peak_kind kind)
{
	size_t size_bytes = MAX(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);

	size_bytes = kind == PEAK_L2 ? size_bytes / 2 : size_bytes * 4;
	return size_bytes <= worker->size_bytes ? size_bytes : 0;
}

/* Returns the operations that it did, or the bytes that it moved. */
static uint64_t run_piece(struct worker *worker, struct loop loop, size_t cached_bytes)
{
	char *piece = worker->memory;
	size_t size_bytes = cached_bytes;

	if (loop.kind == PEAK_F32)
		return machine_run_f32();
	if (loop.kind == PEAK_BF16)
		return machine_run_bf16();
	if (loop.kind == PEAK_INT8)
		return machine_run_int8();
	if (loop.kind == PEAK_MEMORY) {
		piece += worker->next_bytes;
		size_bytes = PIECE_BYTES;
		worker->next_bytes = (worker->next_bytes + PIECE_BYTES) % worker->size_bytes;
	}
	if (!size_bytes)
		return 0;
	return loop.writes ? update_memory(piece, size_bytes) : read_memory(piece, size_bytes);
}

/* Rounds end by the clock, so that the threads keep in step and none waits for another. */
static void run_rounds(struct worker *worker)
{
	uint64_t first_ns = now_ns();

	for (size_t round = 0; round < ROUNDS; round++) {
		struct loop loop = loops[round % ARRAY_SIZE(loops)];
		size_t cached_bytes = bytes_for_cache(worker, loop.kind);
		uint64_t start_ns = now_ns(), start_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		uint64_t amount = 0, cpu_ns;
		double wall_ns;

		while (now_ns() < first_ns + (round + 1) * ROUND_NS)
			amount += run_piece(worker, loop, cached_bytes);
		cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
		wall_ns = (double)MAX(now_ns() - start_ns, ROUND_NS);
		worker->rounds[round] =
			(struct round){ (double)amount / wall_ns, (double)cpu_ns / wall_ns };
	}
}

/* A page lies on the node of the CPU that first writes to it. */
static void *touch_and_run(void *argument)
{
	struct worker *worker = argument;

	memset(worker->memory, 1, worker->size_bytes);
	pthread_barrier_wait(worker->start);
	run_rounds(worker);
	return NULL;
}

static struct throughput best_of_rounds(const struct worker *workers, int count)
{
	struct throughput best = {};
	double rates[ARRAY_SIZE(loops)] = {};

	for (size_t round = 0; round < ROUNDS; round++) {
		double *rate = &rates[round % ARRAY_SIZE(loops)];
		struct round sum = {};

		for (int i = 0; i < count; i++) {
			sum.rate += workers[i].rounds[round].rate;
			sum.cpu_share += workers[i].rounds[round].cpu_share;
		}
		if (sum.cpu_share >= MIN_CPU_SHARE * count)
			*rate = MAX(*rate, sum.rate);
	}
	/* A loop that writes follows the one that reads, and the peak needs both. */
	for (size_t i = 0; i < ARRAY_SIZE(loops); i++) {
		double *peak = &best.of[loops[i].kind];

		*peak = !loops[i].writes || (*peak && rates[i]) ? MAX(*peak, rates[i]) : 0;
	}
	return best;
}

static void start_on_cpu(struct worker *worker, int cpu)
{
	pthread_attr_t attributes;
	cpu_set_t only = {};

	CPU_SET(cpu, &only);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(only), &only);
	if (pthread_create(&worker->thread, &attributes, touch_and_run, worker) != 0)
		_exit(EXIT_FAILURE);
	pthread_attr_destroy(&attributes);
}

static struct throughput run_on_all(const struct worker *whole)
{
	scoped(vec) id_vec cpus = proc_allowed_cpus();
	int count = (int)cpus.count;
	scoped(memory) struct worker *workers = xcalloc(count, sizeof(*workers));
	size_t share_bytes = whole->size_bytes / PIECE_BYTES / MAX(count, 1) * PIECE_BYTES;
	pthread_barrier_t start;

	if (!count || !share_bytes)
		_exit(EXIT_FAILURE);
	pthread_barrier_init(&start, NULL, count);
	for (int i = 0; i < count; i++) {
		workers[i] = (struct worker){ .start = &start,
					      .memory = whole->memory + i * share_bytes,
					      .size_bytes = share_bytes };
		start_on_cpu(&workers[i], (int)cpus.items[i]);
	}
	for (int i = 0; i < count; i++)
		pthread_join(workers[i].thread, NULL);
	pthread_barrier_destroy(&start);
	return best_of_rounds(workers, count);
}

struct benchmark benchmark_run(void)
{
	struct worker whole = { .size_bytes = benchmark_memory_bytes() };
	struct benchmark result;

	whole.memory = mmap(NULL, whole.size_bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (whole.memory == MAP_FAILED)
		_exit(EXIT_FAILURE);
	madvise(whole.memory, whole.size_bytes, MADV_HUGEPAGE);
	result.all = run_on_all(&whole);
	run_rounds(&whole);
	result.core = best_of_rounds(&whole, 1);
	munmap(whole.memory, whole.size_bytes);
	return result;
}
