#include "analysis/path/lead.h"

#include "analysis/profile.h"
#include "runtimes/rules.h"

/* A supervisor's path is mostly waits that nobody ended, and has little of the work. */
#define MIN_PASSIVE_SHARE 0.5
#define MIN_WORK_RATIO 4
#define MIN_WORK_SHARE 0.1 /* of the passive time */
/* A thread that waits for the lead for more of that time than this is working for it. */
#define MAX_LED_SHARE 0.1
#define MAX_RESTING_SHARE 0.005 /* on a CPU */

typedef double merit(const struct history *history, const void *context);

static bool can_lead(const struct history *history)
{
	return history && history->thread->process->pid &&
	       (history->intervals.count || history->samples.count) &&
	       !(history->marks & (MARK_LOADER_WORKER | MARK_WORKER));
}

/* The thread with the greatest merit, if that is above 0. */
static struct history *best_by(const struct profile *profile, merit *merit_of, const void *context)
{
	struct history *best = NULL;
	double most = 0;

	vec_for_each(history, &profile->histories.all) {
		double value = can_lead(*history) ? merit_of(*history, context) : 0;

		if (value > most) {
			most = value;
			best = *history;
		}
	}
	return best;
}

static struct history *history_of(const struct profile *profile, uint64_t process, uint64_t tid)
{
	const struct thread_summary *thread =
		table_find(&profile->tasks.threads_by_id, (&(uint64_t[]){ process, tid }));

	return thread && can_lead(thread->history) ? thread->history : NULL;
}

static struct history *main_thread_of(const struct profile *profile,
				      const struct process_summary *process)
{
	return process ? history_of(profile, process->id, process->pid) : NULL;
}

static struct history *stepper_of(const struct profile *profile)
{
	const struct step_marker *marker = &profile->steps.marker;

	return profile->steps.shown ? history_of(profile, marker->process, marker->tid) : NULL;
}

/* A rank's other processes, such as its loader's, are started by its first. */
static const struct process_summary *first_process(const struct profile *profile, bool wants_rank)
{
	const struct process_summary *first = NULL;

	vec_for_each(each, &profile->tasks.processes) {
		const struct process_summary *process = *each;

		if (wants_rank && !process->rank)
			continue;
		if (!first || FIRST_OF(wants_rank ? COMPARE(process->rank, first->rank) : 0,
				       COMPARE(process->origin, first->origin),
				       COMPARE(process->id, first->id)) < 0)
			first = process;
	}
	return first;
}

struct history *lead_of_root(const struct profile *profile)
{
	return profile->command ? main_thread_of(profile, first_process(profile, false)) : NULL;
}

static double work_of(const struct history *history, const void *context)
{
	return 1 + (double)history->work_ns;
}

/* It only sleeps or waits on locks, as a main thread does that has started a server. */
static bool rests(const struct history *history)
{
	const uint64_t *blocked_ns = history->thread->blocked_ns;

	return (double)history->work_ns <=
		       MAX_RESTING_SHARE * (double)(blocked_ns[WAIT_SLEEP] + blocked_ns[WAIT_LOCK] +
						    blocked_ns[WAIT_CHILD]) &&
	       !(blocked_ns[WAIT_DISK] + blocked_ns[WAIT_NETWORK] + blocked_ns[WAIT_GPU]);
}

/* On a host, many servers are all but idle, so it is their work that tells them apart. */
static double service_of(const struct history *history, const void *root)
{
	/* A job that is at work may also listen, as for its metrics, and get no request. */
	if (history->first_request_ns == history_end_ns(history) && !rests(root))
		return 0;
	return history->requests ? work_of(history, NULL) : 0;
}

/* Of a container or a host: the first of the recorded ancestors of the thread that works most. */
static struct history *lead_of_many(const struct profile *profile)
{
	struct history *lead = best_by(profile, work_of, NULL);

	/* A forged capture could make them a circle. */
	for (size_t left = profile->histories.all.count; lead && left && can_lead(lead->creator);
	     left--)
		lead = lead->creator;
	return lead;
}

struct history *lead_first(const struct profile *profile)
{
	struct history *rank = main_thread_of(profile, first_process(profile, true));
	struct history *stepper = stepper_of(profile), *root = lead_of_root(profile);
	bool is_command = profile_is_of_command(profile);

	if (rank)
		return stepper && stepper->thread->process == rank->thread->process ? stepper
										    : rank;
	if (root && is_command)
		return root;
	return FIRST_OF(stepper, root ? best_by(profile, service_of, root) : NULL, root,
			lead_of_many(profile));
}

static double missed_work_of(const struct history *history, const void *context)
{
	const struct thread_summary *lead = context;

	if (history->thread == lead ||
	    (lead->process->rank && history->thread->process->rank != lead->process->rank))
		return 0;
	return (double)history->work_ns - (double)history->path_ns;
}

static uint64_t waited_for_ns(const struct history *history, const struct thread_summary *waker)
{
	uint64_t total_ns = 0;

	vec_for_each(wait, &history->intervals) {
		if (wait->waker == waker->history && wait + 1 < vec_last(&history->intervals))
			total_ns += wait->end_ns - interval_start_ns(history, wait);
	}
	return total_ns;
}

struct history *lead_in_place_of(const struct profile *profile, const struct path *path)
{
	const uint64_t *kind_ns = path->kind_ns;
	double passive_ns =
		(double)(kind_ns[PATH_SLEEP] + kind_ns[PATH_LOCK] + kind_ns[PATH_PIPE] +
			 kind_ns[PATH_OTHER] + kind_ns[PATH_UNKNOWN] + kind_ns[PATH_IDLE]);
	double least_ns =
		MAX(MIN_WORK_RATIO * (double)kind_ns[PATH_CPU], MIN_WORK_SHARE * passive_ns);
	struct history *stepper = stepper_of(profile), *worker;

	if (passive_ns <= MIN_PASSIVE_SHARE * (double)(path->total_ns - kind_ns[PATH_STARTUP] -
						       kind_ns[PATH_PROFILER]) ||
	    (stepper && stepper->thread == path->lead))
		return NULL;
	worker = stepper && missed_work_of(stepper, path->lead) > least_ns
			 ? stepper
			 : best_by(profile, missed_work_of, path->lead);
	if (!worker || missed_work_of(worker, path->lead) <= least_ns ||
	    (double)waited_for_ns(worker, path->lead) > MAX_LED_SHARE * passive_ns)
		return NULL;
	return worker;
}
