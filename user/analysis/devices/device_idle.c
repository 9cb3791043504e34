/*
 * When a GPU waited for the host, and the host for a GPU. A busy period is a run of activities each
 * of which was queued before the last had ended. A thread that waits within one is held by it from
 * its start, as nothing that the thread did meanwhile could have ended it sooner.
 */
#include "analysis/profile.h"

/* An idle GPU starts a kernel within about this time of its launch. */
#define LAUNCH_LATENCY_NS (20 * NS_PER_US)
/* A call that can wait, and returns sooner than this, had nothing to wait for. */
#define MIN_WAIT_NS (20 * NS_PER_US)
/* An eager framework takes less than this from one launch to the next. */
#define MAX_DISPATCH_NS (250 * NS_PER_US)
/* CUDA queues about twice as many activities, and then makes each launch wait. */
#define DEEP_QUEUE 512

struct host_wait {
	uint64_t end_ns;
	const struct gpu_call *call;
	uint64_t drained_ns;
};

struct idle_search {
	struct profile *profile;
	struct gpu_user *user;
	vec(struct host_wait) waits; /* by their ends */
	span_vec busy;
};

static void add_to_track(struct gpu_track *track, const struct gpu_activity *activity)
{
	uint64_t free_ns = track->end_ns ?: activity->start_ns;

	if (activity->start_ns > free_ns) {
		track->idle_ns += activity->start_ns - free_ns;
		if (activity->call) {
			uint64_t ready_ns =
				MAX(MIN(activity->call->end_ns, activity->start_ns), free_ns);

			track->host_wait_ns += ready_ns - free_ns;
			track->kernel_gap_ns += activity->start_ns - ready_ns;
		}
	}
	track->end_ns = MAX(free_ns, activity->end_ns);
	track->busy_ns += track->end_ns - MAX(free_ns, activity->start_ns);
}

static void add_running(struct gpu_user *user, const struct gpu_activity *activity)
{
	enum running_kind kind = activity->kernel->is_communication	? RUNNING_COMMUNICATION
				 : activity->kernel->work == GPU_KERNEL ? RUNNING_KERNEL
									: RUNNING_COPY;
	uint32_t causes = kind == RUNNING_COMMUNICATION	      ? FOR_EXPOSED_COMMUNICATION
			  : activity->flags & GPU_IS_PAGEABLE ? FOR_PAGEABLE_COPY
							      : 0;

	vec_push(&user->running[kind], { activity->start_ns, activity->end_ns, SPAN_GPU_WORK,
					 .gpu = { activity->stack, causes } });
}

static int compare_waits(const void *left, const void *right)
{
	return COMPARE(((const struct host_wait *)left)->end_ns,
		       ((const struct host_wait *)right)->end_ns);
}

static struct history *history_of(struct idle_search *search, const struct gpu_call *call)
{
	return histories_of(&search->profile->histories, &search->profile->tasks,
			    search->user->process, call->tid);
}

static void list_waits(struct idle_search *search)
{
	vec_for_each(call, &search->user->calls) {
		history_of(search, call)->gpu = search->user;
		if (call->blocks && call->end_ns - call->start_ns >= MIN_WAIT_NS)
			vec_push(&search->waits, { call->end_ns, call });
	}
	vec_sort(&search->waits, compare_waits);
}

/* Had the host not waited for the queue to drain, it would have been as far ahead as it waited. */
static void add_starving(struct idle_search *search, uint64_t from_ns, uint64_t to_ns)
{
	size_t next = vec_count_until(&search->waits, end_ns, from_ns - 1);
	struct host_wait *wait = next < search->waits.count ? &search->waits.items[next] : NULL;
	uint32_t causes = to_ns - from_ns > MAX_DISPATCH_NS ? FOR_IDLE_GPU : 0;

	if (wait && wait->end_ns <= to_ns && wait->call->start_ns < from_ns) {
		wait->drained_ns = MIN(to_ns - from_ns, from_ns - wait->call->start_ns);
		vec_push(&search->user->starved,
			 { from_ns, from_ns + wait->drained_ns, SPAN_GPU_IDLE,
			   .gpu.causes = causes | FOR_DRAINED_GPU });
		from_ns += wait->drained_ns;
	}
	if (from_ns < to_ns)
		vec_push(&search->user->starved,
			 { from_ns, to_ns, SPAN_GPU_IDLE, .gpu.causes = causes ?: FOR_LAUNCHES });
}

/* The thread could not go on from the call's start until its end. */
static void hold(struct idle_search *search, const struct gpu_call *call)
{
	size_t begun = vec_count_until(&search->busy, start_ns, call->end_ns);
	const struct span *period = begun ? &search->busy.items[begun - 1] : NULL;
	span_vec *holds = &history_of(search, call)->gpu_holds;

	if (!period || period->end_ns <= call->start_ns)
		return;
	if (!holds->count || vec_last(holds)->start_ns != period->start_ns)
		vec_push(holds, { period->start_ns, 0, SPAN_GPU_WAIT });
	vec_last(holds)->end_ns = MAX(vec_last(holds)->end_ns, MIN(call->end_ns, period->end_ns));
}

static bool was_awaited(const struct gpu_activity *activity, uint64_t free_ns)
{
	return activity->start_ns > free_ns &&
	       (!activity->call || activity->call->end_ns > free_ns ||
		activity->call->end_ns + LAUNCH_LATENCY_NS > activity->start_ns);
}

static void find_periods(struct idle_search *search)
{
	vec_for_each(activity, &search->user->activities) {
		struct span *last = search->busy.count ? vec_last(&search->busy) : NULL;

		if (last && !was_awaited(activity, last->end_ns)) {
			last->end_ns = MAX(last->end_ns, activity->end_ns);
			continue;
		}
		if (last && activity->call)
			add_starving(search, last->end_ns, activity->start_ns);
		vec_push(&search->busy, { activity->start_ns, activity->end_ns });
	}
}

static void find_holds(struct idle_search *search)
{
	const struct gpu_user *user = search->user;

	vec_for_each(wait, &search->waits)
		hold(search, wait->call);
	for (size_t i = DEEP_QUEUE; i < user->activities.count; i++) {
		const struct gpu_activity *activity = &user->activities.items[i];

		if (activity->call && activity->call->end_ns < activity[-DEEP_QUEUE].start_ns &&
		    activity->call != activity[-DEEP_QUEUE].call)
			hold(search, activity->call);
	}
}

static void add_communication(struct device_time *time, const struct gpu_user *user)
{
	vec_for_each(span, &user->running[RUNNING_COMMUNICATION]) {
		time->communication_ns += span->end_ns - span->start_ns;
		for (uint64_t from_ns = span->start_ns, until_ns; from_ns < span->end_ns;
		     from_ns = until_ns) {
			until_ns = span->end_ns;
			if (gpu_running_at(user, from_ns, &until_ns) == span)
				time->exposed_communication_ns += until_ns - from_ns;
		}
	}
}

const struct span *gpu_running_at(const struct gpu_user *user, uint64_t time_ns, uint64_t *until_ns)
{
	const struct span *span = NULL;

	for (int kind = 0; !span && kind < RUNNING_KINDS; kind++)
		span = span_at(&user->running[kind], time_ns, until_ns);
	return span;
}

static void sum_waits(struct table *sums, const struct idle_search *search)
{
	struct stack_sample sample = {};

	vec_for_each(wait, &search->waits)
		stack_sample_add(&sample, wait->call, wait->end_ns - wait->call->start_ns);
	vec_for_each(wait, &search->waits) {
		const struct gpu_call *like = stack_sample_draw(&sample, wait->call);
		struct device_sum *sum = table_get(sums, &like->stack, struct device_sum);

		sum->key = like->stack;
		sum->count++;
		sum->total_ns += (double)(wait->end_ns - wait->call->start_ns);
		sum->drained_ns += (double)wait->drained_ns;
		sum->is_estimated |= like != wait->call;
	}
	vec_free(&sample.calls);
}

void device_idle_find(struct device_time *time, struct profile *profile)
{
	struct table waits = {};

	table_for_each(struct gpu_user, user, &time->users) {
		struct idle_search search = { profile, user };

		vec_for_each(activity, &user->activities) {
			add_to_track(activity->stream, activity);
			add_to_track(
				device_time_device(time, user->process, activity->stream->device),
				activity);
			add_running(user, activity);
		}
		for (int kind = 0; kind < RUNNING_KINDS; kind++)
			spans_put_in_order(&user->running[kind]);
		add_communication(time, user);
		list_waits(&search);
		/* A lost kernel would look like idling. */
		if (!profile_source(profile, SOURCE_DEVICE_TIME)->lost_events) {
			find_periods(&search);
			find_holds(&search);
		}
		sum_waits(&waits, &search);
		vec_free(&search.waits);
		vec_free(&search.busy);
	}
	time->waits = device_sums_list(&waits);
}
