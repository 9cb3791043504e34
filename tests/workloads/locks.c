/*
 * Threads that wait for each other, and print how long they did.
 *   locks           three threads wait for a hot mutex and one for a cold one, beside an idle pool
 *   locks stacks    short sleeps from 50,000 different stacks, and then one long wait for a lock
 */
#include <pthread.h>

#include "workload.h"

#define HOT_WAITERS 3
#define POOL_THREADS 4
#define THREADS (POOL_THREADS + HOT_WAITERS + 1)
#define STACK_BITS 16

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER, cold = PTHREAD_MUTEX_INITIALIZER,
		       queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static int is_over;

INLINE void pass_through(pthread_mutex_t *mutex, double *waited_ms)
{
	double start_ms = clock_ms(CLOCK_MONOTONIC);

	pthread_mutex_lock(mutex);
	*waited_ms += clock_ms(CLOCK_MONOTONIC) - start_ms;
	pthread_mutex_unlock(mutex);
}

KEEP static void *wants_hot(void *waited_ms)
{
	pthread_setname_np(pthread_self(), "hot");
	pass_through(&hot, waited_ms);
	return NULL;
}

KEEP static void *wants_cold(void *waited_ms)
{
	pthread_setname_np(pthread_self(), "cold");
	pass_through(&cold, waited_ms);
	return NULL;
}

KEEP static void *idles(void *unused)
{
	pthread_mutex_lock(&queue);
	while (!is_over)
		pthread_cond_wait(&has_job, &queue);
	pthread_mutex_unlock(&queue);
	return unused;
}

static void left(int path, int depth);
static void right(int path, int depth);

/* NOLINTBEGIN(misc-no-recursion): the path's bits choose the stack */
INLINE void descend(int path, int depth)
{
	if (depth)
		(path & 1 ? left : right)(path >> 1, depth - 1);
	else
		usleep(1);
}

KEEP static void left(int path, int depth)
{
	descend(path, depth);
}

KEEP static void right(int path, int depth)
{
	descend(path, depth);
}
/* NOLINTEND(misc-no-recursion) */

/*
 * If glibc mapped each stack, a new thread's page faults could wait for the next mmap(), and the
 * threads would wake each other more often than their mutexes make them.
 */
static void start(pthread_t *threads, int index, void *(*function)(void *), void *argument)
{
	static char stacks[THREADS][256 << 10] __attribute__((aligned(4096)));
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stacks[index], sizeof(stacks[index]));
	pthread_create(&threads[index], &attributes, function, argument);
	pthread_attr_destroy(&attributes);
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	double hot_ms = 0, cold_ms = 0;
	int count = 0;

	for (int i = 0; is_mode(argc, argv, "stacks") && i < 50000; i++)
		descend(i, STACK_BITS);
	pthread_mutex_lock(&hot);
	pthread_mutex_lock(&cold);
	while (count < POOL_THREADS)
		start(threads, count++, idles, NULL);
	while (count < POOL_THREADS + HOT_WAITERS)
		start(threads, count++, wants_hot, &hot_ms);
	start(threads, count++, wants_cold, &cold_ms);
	usleep(200000);
	pthread_mutex_unlock(&cold);
	usleep(200000);
	pthread_mutex_unlock(&hot);
	pthread_mutex_lock(&queue);
	is_over = 1;
	pthread_mutex_unlock(&queue);
	pthread_cond_broadcast(&has_job);
	while (count)
		pthread_join(threads[--count], NULL);
	printf("hot=%.0f cold=%.0f\n", hot_ms * 1e6, cold_ms * 1e6);
	return 0;
}
