/*
 * On one CPU, two threads compete for 200 ms each while a third sleeps for 300 ms. The first prints
 * the kernel's own figures for it. Then 64 MiB are touched, held for 200 ms, and released.
 */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "workload.h"

#define TOUCHED_BYTES (64 << 20)

static void *compete(void *name)
{
	pthread_setname_np(pthread_self(), name);
	burn(200);
	if (strcmp(name, "first") == 0)
		printf("%.0f\n", clock_ms(CLOCK_THREAD_CPUTIME_ID) * 1e6);
	return NULL;
}

static void *doze(void *name)
{
	pthread_setname_np(pthread_self(), name);
	usleep(300000);
	return NULL;
}

int main(void)
{
	pthread_t threads[3];
	cpu_set_t one = {};
	char *pages;

	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	pthread_create(&threads[0], NULL, compete, "first");
	pthread_create(&threads[1], NULL, compete, "second");
	pthread_create(&threads[2], NULL, doze, "sleeper");
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	pages = mmap(NULL, TOUCHED_BYTES, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	usleep(200000);
	return munmap(pages, TOUCHED_BYTES) || usleep(200000);
}
