#include "analysis/path/serving.h"

/*
 * A server also waits for a client when its poll times out, and when it is still waiting at the
 * end. No socket has ended those waits, so they are told by the thread's other ones.
 */
bool serving_is_idle(const struct history *history, const struct interval *wait)
{
	if (wait->party || wait->waker || !history->requests)
		return wait->party == PARTY_CLIENT;
	return wait->reason == WAIT_OTHER ||
	       (wait->reason == WAIT_NETWORK && wait == vec_last(&history->intervals));
}

/* Whether that thread, which has taken a request, can have been passing one on at that time. */
static bool passes_request(const struct history *history, uint64_t time_ns)
{
	return history && history->requests && history->first_request_ns <= time_ns;
}

/* Its work begins when it is started or woken for a request, and ends with its wait for the next.
 */
static void add_work(span_vec *spans, struct history *history)
{
	bool is_busy = passes_request(history->creator, history->start_ns);
	uint64_t since_ns = history->start_ns;

	vec_for_each(wait, &history->intervals) {
		bool brings_work = wait->party == PARTY_CLIENT ||
				   (!wait->party && passes_request(wait->waker, wait->end_ns));
		bool is_unended = wait == vec_last(&history->intervals);

		if (wait->state != THREAD_BLOCKED ||
		    !(brings_work || is_unended || serving_is_idle(history, wait)))
			continue;
		if (is_busy)
			vec_push(spans, { since_ns, interval_start_ns(history, wait), SPAN_HANDOVER,
					  .to = history });
		is_busy = brings_work;
		since_ns = wait->end_ns;
	}
	if (is_busy)
		vec_push(spans,
			 { since_ns, history_end_ns(history), SPAN_HANDOVER, .to = history });
}

/* A server's worker processes have one name. */
span_vec serving_find(const struct histories *histories, const struct history *lead)
{
	const struct process_summary *server = lead->thread->process;
	span_vec spans = {};

	for (size_t i = 0; lead->requests && i < histories->all.count; i++) {
		struct history *history = histories->all.items[i];
		const struct process_summary *process = history->thread->process;

		if (history != lead && process->name == server->name &&
		    process->origin == server->origin && process->container == server->container)
			add_work(&spans, history);
	}
	spans_put_in_order(&spans);
	return spans;
}
