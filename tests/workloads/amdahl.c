/*
 * amdahl THREADS SERIAL_MS SLEEP_MS SHARED_MS: computes alone, sleeps, and then shares the rest of
 * its work among that many threads.
 */
#include <pthread.h>

#include "workload.h"

#define MAX_THREADS 64

static double part_ms;

KEEP void prepare(double ms)
{
	double end_ms = clock_ms(CLOCK_THREAD_CPUTIME_ID) + ms;

	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < end_ms)
		__asm__ volatile("1: dec %0; jnz 1b" : "+r"((long){ 300000 }));
}

KEEP static void *share(void *unused)
{
	burn(part_ms);
	return unused;
}

int main(int argc, char **argv)
{
	long count = argument(argc, argv, 1, 1);
	pthread_t threads[MAX_THREADS];

	if (count < 1 || count > MAX_THREADS)
		return 1;
	part_ms = (double)argument(argc, argv, 4, 0) / (double)count;
	prepare((double)argument(argc, argv, 2, 0));
	usleep(argument(argc, argv, 3, 0) * 1000); /* the sleeping line */
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, share, NULL);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
