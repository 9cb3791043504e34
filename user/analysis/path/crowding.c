#include "analysis/path/crowding.h"

/* The job has had a number of CPUs if it used that many for this share of its time on any. */
#define MIN_SUSTAINED_SHARE 0.02
#define NEARLY_ALL 0.9

struct change {
	uint64_t time_ns;
	int32_t running;
	int32_t waiting;
};

/* The time for which some number of threads were running. */
struct level_time {
	uint64_t total_ns;
	uint64_t waited_ns; /* while another waited */
};

typedef vec(struct change) change_vec;
typedef vec(struct level_time) level_vec;

/* Of changes at one time, the threads that arrive come first, so that no count falls below 0. */
static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(b->running, a->running);
}

static void add_changes(change_vec *changes, const struct history *history)
{
	vec_for_each(interval, &history->intervals) {
		int32_t runs = interval->state == THREAD_RUNNING;
		int32_t waits = interval->state == THREAD_RUNNABLE;

		if (!runs && !waits)
			continue;
		vec_push(changes, { interval_start_ns(history, interval), runs, waits });
		vec_push(changes, { interval->end_ns, -runs, -waits });
	}
}

static level_vec time_by_level(const change_vec *changes)
{
	struct change now = {};
	level_vec levels = {};

	vec_for_each(change, changes) {
		size_t level = MAX(now.running, 0);

		while (levels.count <= level)
			vec_push(&levels, {});
		levels.items[level].total_ns += level ? change->time_ns - now.time_ns : 0;
		levels.items[level].waited_ns +=
			level && now.waiting ? change->time_ns - now.time_ns : 0;
		now = (struct change){ change->time_ns, now.running + change->running,
				       now.waiting + change->waiting };
	}
	return levels;
}

double crowding_share(const struct histories *histories, uint32_t origin)
{
	scoped(vec) change_vec changes = {};
	scoped(vec) level_vec levels = {};
	double all_ns = 0, waited_ns = 0, above_ns = 0, crowded_ns = 0, most = 0;

	vec_for_each(history, &histories->all) {
		if ((*history)->thread->process->origin == origin)
			add_changes(&changes, *history);
	}
	vec_sort(&changes, compare_changes);
	levels = time_by_level(&changes);
	vec_for_each(level, &levels) {
		all_ns += (double)level->total_ns;
		waited_ns += (double)level->waited_ns;
	}
	for (size_t count = levels.count; count-- > 0 && (double)count >= NEARLY_ALL * most;) {
		above_ns += (double)levels.items[count].total_ns;
		crowded_ns += (double)levels.items[count].waited_ns;
		if (!most && above_ns >= MIN_SUSTAINED_SHARE * all_ns)
			most = (double)count;
	}
	return waited_ns ? crowded_ns / waited_ns : 1;
}
