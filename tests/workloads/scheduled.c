/*
 * Threads with known dealings with the scheduler, one after another:
 *   hopper    changes CPU 200 times, if it may use two.
 *   sleeper   sleeps 100 times.
 *   starved   wakes 10 times while a real-time thread keeps their CPU for 24 ms more.
 *   yielder   shares a CPU with a rival, and prints the kernel's count of its preemptions.
 * `scheduled hop N` runs the hopper alone, for N changes.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/resource.h>

#include "workload.h"

#define SLEEPS 100
#define STARVATIONS 10
#define STARVED_MS 24

static int cpus[2];
static long hops;
static sem_t wanted, served;

static void move_to(int cpu)
{
	cpu_set_t one = {};

	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static void *hopper(void *unused)
{
	for (int i = 1; i <= hops; i++)
		move_to(cpus[i % 2]);
	return unused;
}

static void *sleeper(void *unused)
{
	for (int i = 0; i < SLEEPS; i++)
		usleep(500);
	return unused;
}

static void *starved(void *unused)
{
	for (int i = 0; i < STARVATIONS; i++) {
		sem_wait(&wanted);
		sem_post(&served);
	}
	return unused;
}

static void *bully(void *unused)
{
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) != 0)
		puts("no real-time scheduling");
	for (int i = 0; i < STARVATIONS; i++) {
		usleep(30000);
		sem_post(&wanted);
		for (double end_ms = clock_ms(CLOCK_MONOTONIC) + STARVED_MS;
		     clock_ms(CLOCK_MONOTONIC) < end_ms;)
			;
		sem_wait(&served);
	}
	return unused;
}

static void *rival(void *unused)
{
	for (int i = 0; i < 300; i++) {
		burn(0.1);
		sched_yield();
	}
	return unused;
}

static void *yielder(void *unused)
{
	struct rusage usage;

	rival(NULL);
	getrusage(RUSAGE_THREAD, &usage);
	printf("preemptions=%ld\n", usage.ru_nivcsw);
	return unused;
}

/* A thread is born with its maker's name. */
static pthread_t start(const char *name, void *(*body)(void *))
{
	pthread_t thread;

	pthread_setname_np(pthread_self(), name);
	pthread_create(&thread, NULL, body, NULL);
	pthread_setname_np(pthread_self(), "main");
	return thread;
}

#define START(body) start(#body, body)

static void join_both(pthread_t one, pthread_t other)
{
	pthread_join(one, NULL);
	pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
	cpu_set_t allowed;
	int found = 0;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++) {
		if (CPU_ISSET(cpu, &allowed))
			cpus[found++] = cpu;
	}
	cpus[1] = found == 2 ? cpus[1] : cpus[0];
	hops = argument(argc, argv, 2, 200);
	printf("hops=%ld\n", cpus[0] == cpus[1] ? 0 : hops);
	sem_init(&wanted, 0, 0);
	sem_init(&served, 0, 0);
	move_to(cpus[0]);
	pthread_join(START(hopper), NULL);
	if (is_mode(argc, argv, "hop"))
		return 0;
	pthread_join(START(sleeper), NULL);
	join_both(START(starved), START(bully));
	join_both(START(yielder), START(rival));
	return 0;
}
