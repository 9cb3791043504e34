#include "probe/peaks.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <xxhash.h>

#include "arch/throughput.h"
#include "base/proc.h"
#include "base/state.h"

#define MIN_BYTES (256L << 20)
#define ROUNDS 3

struct worker {
	pthread_t thread;
	pthread_barrier_t *start;
	const char *memory;
	size_t size_bytes;
	double gflops;
	double gb;
};

static int usable_cpus(void)
{
	cpu_set_t cpus = {};

	sched_getaffinity(0, sizeof(cpus), &cpus);
	return MAX(CPU_COUNT(&cpus), 1);
}

/* A disk can move to another machine, so the name is that of the CPUs. */
static char *cache_path(void)
{
	scoped(memory) char *model = proc_cpu_model() ?: xstrdup("");

	return string_printf(STATE_DIRECTORY "/peaks-%08x-%d", XXH32(model, strlen(model), 0),
			     usable_cpus());
}

static bool are_valid(const struct peaks *peaks)
{
	return peaks->core_gflops > 0 && peaks->core_gb > 0 && peaks->all_gflops > 0 &&
	       peaks->all_gb > 0;
}

bool peaks_recall(struct peaks *peaks)
{
	scoped(memory) char *path = cache_path();
	char text[256], *rest = text;

	proc_read(text, sizeof(text), "%s", path);
	peaks->core_gflops = strtod(rest, &rest);
	peaks->core_gb = strtod(rest, &rest);
	peaks->all_gflops = strtod(rest, &rest);
	peaks->all_gb = strtod(rest, &rest);
	return are_valid(peaks);
}

/* By its own CPU time, and the best of a few, as the target may still be running. */
static void *work(void *argument)
{
	struct worker *worker = argument;

	for (int round = 0; round < 2 * ROUNDS; round++) {
		double *best = round < ROUNDS ? &worker->gflops : &worker->gb,
		       amount = (double)worker->size_bytes;
		uint64_t start_ns;

		pthread_barrier_wait(worker->start);
		start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		if (round < ROUNDS)
			amount = (double)throughput_compute();
		else
			throughput_read(worker->memory, worker->size_bytes);
		amount /= (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
		*best = MAX(*best, amount);
	}
	return NULL;
}

static void measure_with(int count, const char *memory, size_t size_bytes, double *gflops,
			 double *gb)
{
	scoped(memory) struct worker *workers = xcalloc(count, sizeof(*workers));
	size_t share_bytes = size_bytes / count / 4096 * 4096;
	pthread_barrier_t start;

	pthread_barrier_init(&start, NULL, count);
	for (int i = 0; i < count; i++) {
		workers[i] = (struct worker){ 0, &start, memory + i * share_bytes, share_bytes };
		if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
			_exit(EXIT_FAILURE);
	}
	for (int i = 0; i < count; i++) {
		pthread_join(workers[i].thread, NULL);
		*gflops += workers[i].gflops;
		*gb += workers[i].gb;
	}
}

/* If memory runs short, the kernel is to kill this process and no other. */
static void measure_in_child(int result)
{
	size_t size_bytes = MIN(MAX(MIN_BYTES, 4 * sysconf(_SC_LEVEL3_CACHE_SIZE)), 4 * MIN_BYTES);
	scoped(fd) int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	char *memory =
		mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct peaks peaks = {};

	if (memory == MAP_FAILED || dprintf(score, "1000") < 0 ||
	    size_bytes > (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / 8)
		_exit(EXIT_FAILURE);
	madvise(memory, size_bytes, MADV_HUGEPAGE);
	memset(memory, 1, size_bytes);
	measure_with(1, memory, size_bytes, &peaks.core_gflops, &peaks.core_gb);
	measure_with(usable_cpus(), memory, size_bytes, &peaks.all_gflops, &peaks.all_gb);
	_exit(write(result, &peaks, sizeof(peaks)) < 0);
}

static void remember(const struct peaks *peaks)
{
	scoped(memory) char *path = cache_path();
	scoped(memory) char *text = string_printf("%g %g %g %g\n", peaks->core_gflops,
						  peaks->core_gb, peaks->all_gflops, peaks->all_gb);

	state_write(path, text, strlen(text), true);
}

bool peaks_measure(struct peaks *peaks)
{
	bool is_read;
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	child = fork();
	if (child == 0)
		measure_in_child(ends[1]);
	close(ends[1]);
	is_read = read(ends[0], peaks, sizeof(*peaks)) == sizeof(*peaks) && are_valid(peaks);
	close(ends[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
	if (is_read)
		remember(peaks);
	return is_read;
}
