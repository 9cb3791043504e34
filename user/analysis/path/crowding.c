#include "analysis/path/crowding.h"

#include <math.h>

/* The threads are counted at this many moments, evenly spread over the recording. */
#define MOMENTS 1024
/* The job has had a number of CPUs if it used that many for this share of its time on any. */
#define MIN_SUSTAINED_SHARE 0.02
#define NEARLY_ALL 0.9

struct moment {
	uint32_t running;
	uint32_t waiting;
};

static void count_thread(struct moment *moments, const struct history *history, uint64_t step_ns)
{
	for (uint64_t i = history->start_ns / step_ns + 1; i < MOMENTS; i++) {
		size_t index = vec_count_until(&history->intervals, end_ns, i * step_ns);

		if (index == history->intervals.count)
			return;
		moments[i].running += history->intervals.items[index].state == THREAD_RUNNING;
		moments[i].waiting += history->intervals.items[index].state == THREAD_RUNNABLE;
	}
}

static int most_running_first(const void *left, const void *right)
{
	return COMPARE(((const struct moment *)right)->running,
		       ((const struct moment *)left)->running);
}

/* Fills the moments, and puts first those in which a thread runs. Returns how many those are. */
static size_t count_threads(struct moment *moments, const struct histories *histories,
			    uint32_t origin, uint64_t duration_ns)
{
	size_t busy = 0;

	vec_for_each(history, &histories->all) {
		if ((*history)->thread->process->origin == origin)
			count_thread(moments, *history, duration_ns / MOMENTS + 1);
	}
	qsort(moments, MOMENTS, sizeof(*moments), most_running_first);
	while (busy < MOMENTS && moments[busy].running)
		busy++;
	return busy;
}

struct crowding crowding_of(const struct histories *histories, uint32_t origin,
			    uint64_t duration_ns)
{
	struct moment moments[MOMENTS] = {};
	size_t busy = count_threads(moments, histories, origin, duration_ns);
	uint32_t most = moments[(size_t)((double)busy * MIN_SUSTAINED_SHARE)].running;
	double waits = 0, crowded = 0;

	for (size_t i = 0; i < busy; i++) {
		/* With more threads ready than it has CPUs, some would wait however they were
		 * placed. */
		bool is_crowded = moments[i].running >= NEARLY_ALL * most ||
				  moments[i].running + moments[i].waiting > most;

		waits += moments[i].waiting != 0;
		crowded += moments[i].waiting && is_crowded;
	}
	return (struct crowding){ MAX(most, 1), waits ? crowded / waits : NAN };
}
