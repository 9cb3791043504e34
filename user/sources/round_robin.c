#include "sources/round_robin.h"

/* A job works for this many ms a second for each point of budget, after a first burst. */
#define MS_PER_BUDGET_PERCENT 3
#define BURST_NS (100 * NS_PER_MS)

/* The least id after the last, or else the least of all. */
static struct process *find_next(const struct round_robin *turns,
				 const struct source_context *context, round_robin_filter *wants)
{
	struct process *next = NULL;

	table_for_each(struct process, process, &context->processes) {
		if (!process->is_stand_in && !process->is_execing && (!wants || wants(process)) &&
		    (!next || process->id - turns->last_id - 1 < next->id - turns->last_id - 1))
			next = process;
	}
	return next;
}

bool round_robin_is_due(struct round_robin *turns, const struct source_context *context)
{
	turns->rest_ratio = config_quota_ns(context->config, MS_PER_BUDGET_PERCENT) / NS_PER_MS;
	turns->began_ns = now_ns();
	return turns->next_ns <= turns->began_ns + BURST_NS * turns->rest_ratio;
}

struct process *round_robin_begin(struct round_robin *turns, const struct source_context *context,
				  round_robin_filter *wants, round_robin_filter *is_urgent)
{
	struct process *next = NULL;

	if (round_robin_is_due(turns, context)) {
		next = find_next(turns, context, wants);
		turns->last_id = next ? next->id : turns->last_id;
		turns->was_early = false;
	} else if (is_urgent && !turns->was_early) {
		next = find_next(turns, context, is_urgent);
		turns->was_early = next;
	}
	return next;
}

void round_robin_charge(struct round_robin *turns, uint64_t spent_ns)
{
	turns->next_ns = MAX(turns->next_ns, turns->began_ns) + spent_ns * turns->rest_ratio;
}

void round_robin_end(struct round_robin *turns)
{
	round_robin_charge(turns, now_ns() - turns->began_ns);
}

size_t round_robin_stride(const struct source_context *context, double rate_per_percent)
{
	return table_count(&context->processes) *
		       config_quota_ns(context->config, rate_per_percent) / (TICK_NS + 1) +
	       1;
}
