/*
 * A timing thread wakes a relay's first thread, which wakes the second, which wakes the timing
 * thread, all on one CPU. The relays take turns, as the CPU's speed can change meanwhile.
 */
#include "probe/switch_costs.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "base/util.h"
#include "host/perf.h"

#define ROUNDS 21
#define LAPS_PER_ROUND 8

/* Which of a relay's threads have a perf event. */
enum watching {
	WATCHES_NEITHER,
	WATCHES_FIRST,
	WATCHES_BOTH,
	RELAYS,
};

struct relay {
	enum watching watching;
	pthread_t thread;
	sem_t first, second, done;
};

static void pass_on(sem_t *from, sem_t *to)
{
	for (int lap = 0; lap < ROUNDS * LAPS_PER_ROUND; lap++) {
		sem_wait(from);
		sem_post(to);
	}
}

static void *run_second(void *context)
{
	struct relay *relay = context;

	pass_on(&relay->second, &relay->done);
	return NULL;
}

static int watch_own_thread(void)
{
	return perf_open(&(struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
						    .config = PERF_COUNT_SW_DUMMY,
						    .inherit = true },
			 0, -1);
}

static void *run_first(void *context)
{
	struct relay *relay = context;
	scoped(fd) int event = relay->watching == WATCHES_BOTH ? watch_own_thread() : -1;
	pthread_t second;
	bool has_second = pthread_create(&second, NULL, run_second, relay) == 0;

	if (relay->watching == WATCHES_FIRST)
		event = watch_own_thread();
	pass_on(&relay->first, has_second ? &relay->second : &relay->done);
	if (has_second)
		pthread_join(second, NULL);
	return NULL;
}

static int64_t time_lap(struct relay *relay)
{
	uint64_t start_ns = now_ns();

	for (int lap = 0; lap < LAPS_PER_ROUND; lap++) {
		sem_post(&relay->first);
		sem_wait(&relay->done);
	}
	return (int64_t)(now_ns() - start_ns) / LAPS_PER_ROUND;
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* By how much the later relay's laps were the longer, at the median. */
static uint32_t added_ns(const int64_t *earlier_ns, const int64_t *later_ns)
{
	int64_t gaps_ns[ROUNDS];

	for (int round = 0; round < ROUNDS; round++)
		gaps_ns[round] = later_ns[round] - earlier_ns[round];
	qsort(gaps_ns, ROUNDS, sizeof(*gaps_ns), compare_times);
	return MAX(gaps_ns[ROUNDS / 2], 0);
}

static bool start_relay(struct relay *relay, enum watching watching)
{
	relay->watching = watching;
	sem_init(&relay->first, false, 0);
	sem_init(&relay->second, false, 0);
	sem_init(&relay->done, false, 0);
	return pthread_create(&relay->thread, NULL, run_first, relay) == 0;
}

static void *time_relays(void *costs)
{
	int64_t laps_ns[RELAYS][ROUNDS];
	struct relay relays[RELAYS];
	cpu_set_t only = {};
	int count = 0;

	CPU_SET(sched_getcpu(), &only);
	sched_setaffinity(0, sizeof(only), &only);
	/* A thread that preempted its waker would add switches to a lap. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
	while (count < RELAYS && start_relay(&relays[count], count))
		count++;
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < count; i++)
			laps_ns[i][round] = time_lap(&relays[i]);
	}
	for (int i = 0; i < count; i++)
		pthread_join(relays[i].thread, NULL);
	if (count == RELAYS)
		*(struct switch_costs *)costs = (struct switch_costs){
			added_ns(laps_ns[WATCHES_NEITHER], laps_ns[WATCHES_FIRST]),
			added_ns(laps_ns[WATCHES_FIRST], laps_ns[WATCHES_BOTH]),
		};
	return NULL;
}

/* The timing takes a new thread too, as this one has had perf events. */
struct switch_costs switch_costs_measure(void)
{
	struct switch_costs costs = {};
	pthread_t thread;

	if (pthread_create(&thread, NULL, time_relays, &costs) == 0)
		pthread_join(thread, NULL);
	return costs;
}
