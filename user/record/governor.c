#include "record/governor.h"

/* What a process may be delayed before the budget counts, so that small programs stay exact. */
#define ALLOWANCE_NS (100.0 * NS_PER_MS)
/* Probes take a moment to come off, and that cost must not bring the next cut. */
#define GRACE_NS (20.0 * NS_PER_MS)
#define AIM 0.8
#define MIN_SHARE 0.1
/* Events also evict caches, which no clock in them sees: by 1.7 on an EPYC, and 2 on a Xeon. */
#define TRUE_COST_RATIO 2.1
#define DECAY 0.8
#define MAX_IDLE_REVIEWS 40

struct allowance {
	double credit_ns;
	uint64_t cpu_ns;
	double recent_work_ns;
	uint64_t cost_ns[SOURCE_IDS];
	double recent_cost_ns[SOURCE_IDS];
	uint64_t reviewed_ns;
	unsigned int idle_reviews;
};

/* Of a process's CPU time, what probes may take once the sampler has had its part. */
static double probe_share(const struct recorder *recorder)
{
	double budget = recorder->context.config->budget_percent / 100, fixed_share = 0;

	vec_for_each(source, &recorder->sources) {
		if ((*source)->ops->fixed_cost_share)
			fixed_share += (*source)->ops->fixed_cost_share(*source);
	}
	return MAX(budget * AIM / TRUE_COST_RATIO - fixed_share, budget * MIN_SHARE);
}

static bool is_governed(const struct source *source)
{
	return source->ops->reduce && source->mode == MODE_AUTO;
}

static void reduce_costliest(struct recorder *recorder, struct process *process,
			     struct allowance *allowance)
{
	size_t costliest = 0;
	struct source *source;

	for (size_t i = 0; i < recorder->sources.count; i++) {
		if (allowance->recent_cost_ns[i] > allowance->recent_cost_ns[costliest])
			costliest = i;
	}
	source = recorder->sources.items[costliest];
	if (!is_governed(source))
		return;
	source->ops->reduce(
		source, process,
		MIN(AIM, AIM * recorder->context.probe_share * allowance->recent_work_ns /
				 allowance->recent_cost_ns[costliest]));
	allowance->recent_cost_ns[costliest] = 0;
	allowance->credit_ns = GRACE_NS;
	recorder->wake_ns = 0;
}

static void review(struct recorder *recorder, struct process *process, struct allowance *allowance)
{
	double all_spent_ns = 0, work_ns;

	for (size_t i = 0; i < recorder->sources.count; i++) {
		struct source *source = recorder->sources.items[i];
		double spent_ns;

		if (!source->ops->process_cost_ns)
			continue;
		spent_ns = (double)take_delta(source->ops->process_cost_ns(source, process),
					      &allowance->cost_ns[i]);
		all_spent_ns += spent_ns;
		if (is_governed(source)) {
			allowance->credit_ns -= spent_ns;
			allowance->recent_cost_ns[i] =
				allowance->recent_cost_ns[i] * DECAY + spent_ns;
		}
	}
	/* Most of a host's processes meet no probe, and asking for their CPU time would add up. */
	if (allowance->credit_ns >= ALLOWANCE_NS && ++allowance->idle_reviews % MAX_IDLE_REVIEWS)
		return;
	work_ns = (double)take_delta(proc_cpu_ns(process->pid), &allowance->cpu_ns) /
		  MAX(allowance->idle_reviews, 1);
	work_ns = MAX(work_ns - all_spent_ns, 0);
	allowance->idle_reviews = 0;
	allowance->recent_work_ns = allowance->recent_work_ns * DECAY + work_ns;
	allowance->credit_ns =
		MIN(allowance->credit_ns + work_ns * recorder->context.probe_share, ALLOWANCE_NS);
	if (allowance->credit_ns < 0)
		reduce_costliest(recorder, process, allowance);
}

void governor_review(struct recorder *recorder, uint64_t time_ns)
{
	recorder->context.probe_share = probe_share(recorder);
	table_for_each(struct process, process, &recorder->context.processes) {
		struct allowance *allowance;

		if (!process->is_armed)
			continue;
		allowance = table_get(&recorder->allowances, &process->id, struct allowance);
		if (!allowance->reviewed_ns)
			*allowance = (struct allowance){ .credit_ns = ALLOWANCE_NS,
							 .cpu_ns = proc_cpu_ns(process->pid) };
		allowance->reviewed_ns = time_ns;
		review(recorder, process, allowance);
	}
	table_for_each(struct allowance, allowance, &recorder->allowances) {
		if (allowance->reviewed_ns != time_ns)
			table_remove(&recorder->allowances, allowance);
	}
}
