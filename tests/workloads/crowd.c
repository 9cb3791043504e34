/* crowd forks|threads N: that many processes one after another, or threads at once. Prints N. */
#include <pthread.h>
#include <sys/wait.h>

#include "workload.h"

#define STACK_BYTES (64 << 10)

KEEP static void *meet(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

static long run_threads(long count)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t attributes;
	pthread_barrier_t barrier;
	long joined = 0;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_barrier_init(&barrier, NULL, count + 1);
	for (long i = 0; i < count; i++) {
		if (pthread_create(&threads[i], &attributes, meet, &barrier))
			exit(1);
	}
	pause_at("gathered");
	meet(&barrier);
	for (long i = 0; i < count; i++)
		joined += !pthread_join(threads[i], NULL);
	free(threads);
	return joined;
}

static long run_forks(long count)
{
	long ended = 0;

	for (int status; count-- > 0; ended += wait(&status) > 0 && !status) {
		if (fork() == 0)
			_exit(0);
	}
	return ended;
}

int main(int argc, char **argv)
{
	pause_at("ready");
	printf("%ld\n", (is_mode(argc, argv, "forks") ? run_forks
						      : run_threads)(argument(argc, argv, 2, 1)));
	return 0;
}
