#include "analysis/path/history.h"

/* A thread that runs for no longer than this between two waits has only looked at its clock. */
#define MAX_RETRY_NS NS_PER_MS
/* A hypervisor or a probe can stretch that, so after a long wait it may take up to this. */
#define MAX_SLOW_RETRY_NS (5 * NS_PER_MS)
/* A call that only queues a copy takes far less than this. */
#define MIN_BLOCKING_COPY_NS (100 * NS_PER_US)
/* One system call can block many times. No more intervals than this are searched for them. */
#define MAX_INTERVALS_OF_A_WAIT 3
/* A thread's exit is recorded within this of the wake-ups that it causes. */
#define MAX_EXIT_LAG_NS (10 * NS_PER_MS)
/* The last thread to exit frees the process's memory, which takes no longer than this. */
#define MAX_TEARDOWN_NS NS_PER_S

struct history *histories_of(struct histories *histories, struct tasks *tasks, uint64_t process,
			     uint64_t tid)
{
	struct thread_summary *thread = tasks_thread(tasks, process, tid);

	if (!thread->history) {
		thread->history = *vec_push(&histories->all, xcalloc(1, sizeof(struct history)));
		thread->history->thread = thread;
	}
	return thread->history;
}

static void add_state(struct history *history, struct history *waker, const struct record *record)
{
	const typeof(record->state) *state = &record->state;
	uint64_t start_ns = record->time_ns - MIN(state->duration_ns, record->time_ns);
	bool is_blocked = state->state == THREAD_BLOCKED;
	struct interval *interval;

	if (!history->intervals.count) {
		history->start_ns = start_ns;
		history->creator = is_blocked ? NULL : waker;
	}
	if (is_blocked && state->party == PARTY_CLIENT && !history->requests++)
		history->first_request_ns = record->time_ns;
	if (record->time_ns <= history_end_ns(history) || state->state >= THREAD_STATES)
		return;
	if (start_ns > history_end_ns(history))
		vec_push(&history->intervals, { start_ns, .state = THREAD_UNSEEN });
	interval = vec_push(&history->intervals, { record->time_ns });
	interval->state = state->state;
	interval->party = state->party < WAIT_PARTIES ? state->party : PARTY_UNKNOWN;
	if (!is_blocked)
		return;
	interval->waker = waker;
	interval->reason = state->reason < WAIT_REASONS ? state->reason : WAIT_OTHER;
	interval->stack = history->sampled_stacks[interval->reason];
	interval->is_guessed = true;
}

/* A wait's stack comes as its system call returns, after the intervals that it blocked for. */
static void add_wait(struct history *history, const struct record *record, uint32_t stack)
{
	const typeof(record->wait) *wait = &record->wait;
	size_t i = history->intervals.count;
	uint64_t left = MIN(wait->count, i), left_ns = wait->total_ns;
	size_t first = i - MIN((left + 1) * MAX_INTERVALS_OF_A_WAIT, i);

	history->has_timeout = wait->has_timeout;
	if (wait->reason < WAIT_REASONS)
		history->sampled_stacks[wait->reason] = wait->period > 1 ? stack : 0;
	while (left && i-- > first) {
		struct interval *interval = &history->intervals.items[i];
		uint64_t length_ns = interval->end_ns - interval_start_ns(history, interval);

		if (interval->state == THREAD_UNSEEN ||
		    (interval->state == THREAD_BLOCKED && !interval->is_guessed))
			break;
		if (interval->state != THREAD_BLOCKED || interval->reason != wait->reason)
			continue;
		/* A longer one is of an earlier call, and this call's own were lost. */
		if (length_ns > left_ns + MAX_RETRY_NS)
			break;
		interval->stack = stack;
		interval->is_guessed = false;
		left_ns -= MIN(length_ns, left_ns);
		left--;
	}
}

static void add_pause(struct history *history, enum span_kind kind, uint64_t end_ns,
		      uint64_t duration_ns)
{
	vec_push(&history->pauses, { end_ns - MIN(duration_ns, end_ns), end_ns, kind });
}

/* A copy to or from pageable memory returns only once the work before it has run. */
static bool is_gpu_wait(const struct record *record)
{
	return record->gpu_span.kind == CALLS_SYNC ||
	       (record->gpu_span.kind == CALLS_COPY &&
		record->gpu_span.duration_ns >= MIN_BLOCKING_COPY_NS);
}

static bool is_of_history(const struct record *record)
{
	return record->type == RECORD_STATE || record->type == RECORD_SAMPLE ||
	       record->type == RECORD_WAIT || record->type == RECORD_COLLECTION ||
	       (record->type == RECORD_GPU_SPAN && is_gpu_wait(record));
}

void histories_add(struct histories *histories, struct tasks *tasks, const struct record *record,
		   uint32_t whole_stack)
{
	struct history *history;

	if (!is_of_history(record) || ++histories->events > MAX_HISTORY_EVENTS)
		return;
	history = histories_of(histories, tasks, record->process, record_tid(record));
	if (record->type == RECORD_STATE)
		add_state(history,
			  record->state.waker_tid
				  ? histories_of(histories, tasks, record->state.waker_process,
						 record->state.waker_tid)
				  : NULL,
			  record);
	else if (record->type == RECORD_WAIT)
		add_wait(history, record, whole_stack);
	else if (record->type == RECORD_COLLECTION)
		add_pause(history, SPAN_COLLECTION, record->time_ns,
			  record->collection.duration_ns);
	else if (record->type == RECORD_GPU_SPAN)
		add_pause(history, SPAN_GPU_WAIT, record->time_ns, record->gpu_span.duration_ns);
	else
		vec_push(&history->samples,
			 { MAX(record->time_ns,
			       history->samples.count ? vec_last(&history->samples)->time_ns : 0),
			   whole_stack, MIN(record->sample.weight_ns, UINT32_MAX) });
}

void history_hand_over(struct history *from, uint64_t start_ns, uint64_t end_ns, struct history *to)
{
	vec_push(&from->handovers, { start_ns, end_ns, SPAN_HANDOVER, .to = to });
}

static uint64_t longest_retry_ns(const struct history *history, const struct interval *wait)
{
	uint64_t length_ns = wait->end_ns - interval_start_ns(history, wait);

	return MIN(MAX(length_ns / 3, MAX_RETRY_NS), MAX_SLOW_RETRY_NS);
}

/*
 * A wait with a time limit, such as for the GIL or on a queue, often times out and is begun again
 * at once. All of those turns were for the thread that ends the last one.
 */
static void join_retries(struct history *history)
{
	const struct interval *next = NULL;
	uint64_t ran_ns = 0;

	for (size_t i = history->intervals.count; i-- > 0;) {
		struct interval *interval = &history->intervals.items[i];

		if (interval->state == THREAD_RUNNING || interval->state == THREAD_UNSEEN)
			ran_ns += interval->end_ns - interval_start_ns(history, interval);
		if (interval->state != THREAD_BLOCKED)
			continue;
		if (next && ran_ns <= longest_retry_ns(history, interval) && !interval->waker &&
		    !interval->party && interval->stack && interval->stack == next->stack &&
		    interval->reason == next->reason && interval->reason != WAIT_SLEEP &&
		    interval->reason != WAIT_DISK) {
			interval->waker = next->waker;
			interval->party = next->party;
		}
		next = interval;
		ran_ns = 0;
	}
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(b->end_ns, a->end_ns);
}

void spans_put_in_order(span_vec *spans)
{
	uint64_t covered_ns = 0;
	size_t kept = 0;

	vec_sort(spans, compare_spans);
	vec_for_each(span, spans) {
		span->start_ns = MAX(span->start_ns, covered_ns);
		if (span->start_ns >= span->end_ns)
			continue;
		covered_ns = span->end_ns;
		spans->items[kept++] = *span;
	}
	spans->count = kept;
}

/*
 * A process's exit wakes its parent, and the readers of its pipes, from whichever thread goes last.
 * That is often an idle one of some pool, and it is the main thread that they were waiting for.
 */
static void credit_exits_to_main_threads(struct history *history, const struct table *mains)
{
	vec_for_each(wait, &history->intervals) {
		const struct process_summary *process =
			wait->waker ? wait->waker->thread->process : NULL;
		struct history *const *main_thread =
			process && process->has_ended && process != history->thread->process
				? table_find(mains, &process->id)
				: NULL;
		uint64_t end_ns = main_thread ? history_end_ns(*main_thread) : 0;

		if (main_thread &&
		    MAX(end_ns, history_end_ns(wait->waker)) <= wait->end_ns + MAX_EXIT_LAG_NS &&
		    end_ns + MAX_TEARDOWN_NS >= wait->end_ns &&
		    end_ns > (interval_start_ns(history, wait) + wait->end_ns) / 2)
			wait->waker = *main_thread;
	}
}

void histories_finish(struct histories *histories)
{
	scoped(table) struct table mains = {};

	vec_for_each(each, &histories->all) {
		const struct thread_summary *thread = (*each)->thread;

		if (thread->tid == thread->process->pid)
			*table_get(&mains, &thread->process->id, struct history *) = *each;
	}
	vec_for_each(each, &histories->all) {
		struct history *history = *each;

		/* Without the scheduler's records, only its process tells when it began. */
		if (!history->intervals.count)
			history->start_ns = history->thread->process->start_ns;
		credit_exits_to_main_threads(history, &mains);
		join_retries(history);
		spans_put_in_order(&history->pauses);
		spans_put_in_order(&history->handovers);
		spans_put_in_order(&history->gpu_holds);
	}
}

const struct span *span_at(const span_vec *spans, uint64_t time_ns, uint64_t *until_ns)
{
	size_t ended = vec_count_until(spans, end_ns, time_ns);
	const struct span *span;

	if (ended == spans->count)
		return NULL;
	span = &spans->items[ended];
	*until_ns = MIN(*until_ns, span->start_ns > time_ns ? span->start_ns : span->end_ns);
	return span->start_ns > time_ns ? NULL : span;
}

void histories_cleanup(struct histories *histories)
{
	vec_for_each(each, &histories->all) {
		vec_free(&(*each)->intervals);
		vec_free(&(*each)->samples);
		vec_free(&(*each)->pauses);
		vec_free(&(*each)->handovers);
		vec_free(&(*each)->gpu_holds);
		vec_free(&(*each)->stages);
		free(*each);
	}
	vec_free(&histories->all);
}
