#include "sources/memory/rota.h"

/* A job works for this many ms a second for each point of budget, after a first burst. */
#define MS_PER_BUDGET_PERCENT 3
#define BURST_NS (100 * NS_PER_MS)

/* The least id after the last, or else the least of all. */
static struct process *find_next(const struct rota *rota, const struct source_context *context,
				 rota_filter *wants)
{
	struct process *next = NULL;

	table_for_each(struct process, process, &context->processes) {
		if (!process->is_stand_in && !process->is_execing && (!wants || wants(process)) &&
		    (!next || process->id - rota->last_id - 1 < next->id - rota->last_id - 1))
			next = process;
	}
	return next;
}

bool rota_is_due(struct rota *rota, const struct source_context *context)
{
	rota->rest_ratio = config_quota_ns(context->config, MS_PER_BUDGET_PERCENT) / NS_PER_MS;
	rota->began_ns = now_ns();
	return rota->next_ns <= rota->began_ns + BURST_NS * rota->rest_ratio;
}

struct process *rota_begin(struct rota *rota, const struct source_context *context,
			   rota_filter *wants, rota_filter *is_urgent)
{
	struct process *next = NULL;

	if (rota_is_due(rota, context)) {
		next = find_next(rota, context, wants);
		rota->last_id = next ? next->id : rota->last_id;
		rota->was_early = false;
	} else if (is_urgent && !rota->was_early) {
		next = find_next(rota, context, is_urgent);
		rota->was_early = next;
	}
	return next;
}

void rota_charge(struct rota *rota, uint64_t spent_ns)
{
	rota->next_ns = MAX(rota->next_ns, rota->began_ns) + spent_ns * rota->rest_ratio;
}

void rota_end(struct rota *rota)
{
	rota_charge(rota, now_ns() - rota->began_ns);
}

size_t rota_stride(const struct source_context *context, double rate_per_percent)
{
	return table_count(&context->processes) *
		       config_quota_ns(context->config, rate_per_percent) / (TICK_NS + 1) +
	       1;
}
