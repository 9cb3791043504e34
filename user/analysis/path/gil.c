/*
 * A thread's wait for the GIL times out, and it then asks the holder to let go. That can happen
 * before it blocks again, so that nobody wakes it. The holder is still plain to see: it has been
 * running, and begins to wait for the GIL itself at that moment.
 */
#include "analysis/path/gil.h"

/* A thread that runs for less than this between two waits has only timed out. */
#define MIN_HELD_NS (200 * NS_PER_US)
#define MAX_HANDOVER_NS NS_PER_MS

struct release {
	uint64_t time_ns;
	struct history *holder;
};

struct timeout {
	struct interval *wait;
	const struct history *history;
};

typedef vec(struct release) release_vec;

struct search {
	struct table releases; /* a release_vec, by process */
	vec(struct timeout) timeouts;
};

static void add_waits(struct search *search, struct history *history, struct marker *marker)
{
	uint32_t last_stack = 0;
	bool is_for_gil = false;

	vec_for_each(wait, &history->intervals) {
		if (wait->state != THREAD_BLOCKED || wait->reason != WAIT_LOCK)
			continue;
		if (wait->stack != last_stack)
			is_for_gil = wait_kind_of(marker, wait->stack) == KIND_GIL;
		last_stack = wait->stack;
		if (!is_for_gil)
			continue;
		if (!wait->waker && wait < vec_last(&history->intervals))
			vec_push(&search->timeouts, { wait, history });
		if (wait > history->intervals.items && wait[-1].state == THREAD_RUNNING &&
		    wait[-1].end_ns - interval_start_ns(history, wait - 1) >= MIN_HELD_NS) {
			release_vec *releases = table_get(
				&search->releases, &history->thread->process->id, release_vec);

			vec_push(releases, { wait[-1].end_ns, history });
		}
	}
}

static struct history *holder_of(const struct search *search, const struct timeout *timeout)
{
	const release_vec *releases =
		table_find(&search->releases, &timeout->history->thread->process->id);
	const struct interval *wait = timeout->wait;
	uint64_t resumed_ns = wait[1].state == THREAD_RUNNABLE ? wait[1].end_ns : wait->end_ns;
	size_t next = releases ? vec_count_until(releases, time_ns, resumed_ns) : 0;

	if (!releases || next == releases->count ||
	    releases->items[next].time_ns > resumed_ns + MAX_HANDOVER_NS ||
	    releases->items[next].holder == timeout->history)
		return NULL;
	return releases->items[next].holder;
}

static int compare_releases(const void *left, const void *right)
{
	return COMPARE(((const struct release *)left)->time_ns,
		       ((const struct release *)right)->time_ns);
}

void gil_find_holders(struct histories *histories, struct marker *marker)
{
	struct search search = {};

	vec_for_each(history, &histories->all)
		add_waits(&search, *history, marker);
	table_for_each(release_vec, releases, &search.releases)
		vec_sort(releases, compare_releases);
	vec_for_each(timeout, &search.timeouts)
		timeout->wait->waker = holder_of(&search, timeout);
	table_for_each(release_vec, releases, &search.releases)
		vec_free(releases);
	table_clear(&search.releases);
	vec_free(&search.timeouts);
}
