/* Work with known device times, for the double of CUPTI. Its first argument picks the job. */
#include <pthread.h>
#include <sys/wait.h>

#include "doubles/cuda-gpu.h"
#include "workload.h"

#define US 1000
#define MS 1000000
#define GEMM "_Z4gemmIfEvPT_"

KEEP static void forward(int times)
{
	while (times--)
		gpu_launch(GEMM, 0, 30 * US);
}

KEEP static void *backward(void *times)
{
	for (long i = 0; i < (long)times; i++)
		gpu_launch(GEMM, 1, 10 * US);
	return NULL;
}

KEEP static void capture_decoder(void)
{
	gpu_begin_capture();
	gpu_launch("attend", 0, 7 * US);
	gpu_launch(GEMM, 0, 5 * US);
	gpu_end_capture();
}

/* A loader's worker: it must neither write to its parent's ring nor hang as it exits. */
static void fork_worker(void)
{
	int status;

	if (fork() == 0) {
		forward(3000);
		exit(0);
	}
	if (wait(&status) < 0 || status)
		abort();
}

static void count(void)
{
	static char long_name[1001];
	pthread_t thread;

	memset(long_name, 'k', sizeof(long_name) - 1);
	gpu_copy(1 << 20, true, 100 * US);
	gpu_copy(1 << 20, false, 50 * US);
	gpu_copy_to_peer(4096, 3 * US);
	gpu_set(512, 2 * US);
	gpu_fail_to_launch();
	pthread_create(&thread, NULL, backward, (void *)1000);
	forward(3000);
	pthread_join(thread, NULL);
	capture_decoder();
	for (int i = 0; i < 50; i++)
		gpu_replay();
	gpu_launch(long_name, GPU_STREAMS - 1, 9 * US);
}

/* Each launch gives two records. It prints the CPU time for each, with the double's own. */
static void flood(long launches, long records_per_s)
{
	double start_ms = clock_ms(CLOCK_MONOTONIC), cpu_ms = clock_ms(CLOCK_PROCESS_CPUTIME_ID);

	for (long i = 0; i < launches; i += 1000) {
		double ahead_ms = start_ms + 2e3 * (double)i / (double)records_per_s -
				  clock_ms(CLOCK_MONOTONIC);

		if (ahead_ms > 0)
			usleep((useconds_t)(ahead_ms * 1e3));
		for (int j = 0; j < 1000; j++)
			gpu_launch(GEMM, 0, 10);
	}
	printf("record_ns=%.0f\nrecords_per_s=%.0f\n",
	       (clock_ms(CLOCK_PROCESS_CPUTIME_ID) - cpu_ms) * 1e6 / 2 / (double)launches,
	       2e3 * (double)launches / (clock_ms(CLOCK_MONOTONIC) - start_ms));
}

KEEP static void prepare_batch(double ms)
{
	burn(ms);
}

static void train(int host_ms, int device_ms)
{
	for (int step = 0; step < 20; step++) {
		prepare_batch(host_ms);
		gpu_launch(GEMM, 0, (uint64_t)device_ms * MS);
	}
}

/* For each line of input it waits until CUPTI is in the state that the line gives, and works. */
static void serve(int launches)
{
	char line[16];

	for (puts("ready"), fflush(stdout); fgets(line, sizeof(line), stdin); fflush(stdout)) {
		for (int i = 0; i < 10000 && gpu_state() != strtol(line, NULL, 10); i++)
			usleep(1000);
		usleep(20000);
		for (int i = 0; i < launches; i++)
			gpu_launch(GEMM, 0, 10);
		gpu_wait();
		printf("state %d\n", gpu_state());
	}
}

int main(int argc, char **argv)
{
	if (is_mode(argc, argv, "second"))
		gpu_start_profiler(true);
	gpu_start();
	if (is_mode(argc, argv, "count")) {
		fork_worker();
		count();
	} else if (is_mode(argc, argv, "flood")) {
		pause_at("ready");
		flood(argument(argc, argv, 2, 1000000), argument(argc, argv, 3, 1100000));
		fflush(stdout);
		pause_at("done");
	} else if (is_mode(argc, argv, "train")) {
		train((int)argument(argc, argv, 2, 0), (int)argument(argc, argv, 3, 0));
	} else if (is_mode(argc, argv, "serve")) {
		serve((int)argument(argc, argv, 2, 100));
	} else {
		gpu_drop(is_mode(argc, argv, "drop") ? 7 : 0);
		if (is_mode(argc, argv, "displaced"))
			gpu_start_profiler(false);
		forward(100);
	}
	gpu_wait();
	printf("state=%d\n", gpu_state());
	return 0;
}
