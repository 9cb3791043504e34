/* Cache and TLB misses in large blocks, from the loads that the CPU samples where it can. */

#include "host/pmu.h"
#include "sources/memory/large_blocks.h"

#include "misses.skel.h"

struct misses_source {
	struct source base;
	struct misses_bpf *bpf;
	struct cpu_events loads; /* not the source's own events, as they are mostly off */
};

static int misses_load(struct source *source, struct error *err)
{
	struct misses_source *misses = (void *)source;
	scoped(vec) cpu_event_vec events = pmu_find_load_events(PMU_DEVICES);
	int result;

	if (!events.count)
		return source_decline(source, CAVEAT_NO_LOAD_SAMPLER);
	misses->bpf = source_open_object(source, misses);
	result = source_load_object(source, err);
	for (size_t i = 0; !result && i < events.count; i++)
		result = cpu_events_add(&misses->loads, &events.items[i],
					misses->bpf->progs.on_load, "sample loads", err);
	return result;
}

/* It interrupts every CPU, so it runs only while there is a block to learn about. */
static void misses_tick(struct source *source, uint64_t time_ns)
{
	bool is_wanted = false;

	table_for_each(const struct process, process, &source->context->processes)
		is_wanted |= large_blocks_exist(process);
	cpu_events_switch(&((struct misses_source *)source)->loads, is_wanted);
}

static void misses_consume(struct source *source, struct process *process,
			   const struct event *event)
{
	const struct load_event *load = (const void *)event;
	struct load_outcome outcome = event->type == EVENT_LOAD ? pmu_decode_load(load->data_source)
								: (struct load_outcome){};

	for (int i = 0; outcome.is_load && i < TRACED_POOLS; i++) {
		struct large_block *block =
			large_blocks_access(&process->memory.pools[i].large, load->address,
					    event->time_ns, EVIDENCE_PMU);

		if (!block)
			continue;
		block->record.usage.loads++;
		block->record.usage.l1_misses += outcome.missed_l1;
		block->record.usage.last_level_misses += outcome.missed_last_level;
		block->record.usage.tlb_misses += outcome.missed_tlb;
	}
}

static void misses_flush(struct source *source, uint64_t time_ns)
{
	const struct misses_bpf__bss *counts = ((struct misses_source *)source)->bpf->bss;

	source_write_cost(source, time_ns, source_tally(source).cost_ns, counts->lost_events);
}

static void misses_destroy(struct source *source)
{
	cpu_events_cleanup(&((struct misses_source *)source)->loads);
}

const struct source_ops misses_ops = {
	.purpose = "cache and TLB misses in large blocks",
	.size_bytes = sizeof(struct misses_source),
	.is_optional = true,
	.caveat = CAVEAT_SAMPLED_LOADS,
	.load = misses_load,
	.consume = misses_consume,
	.tick = misses_tick,
	.flush = misses_flush,
	.destroy = misses_destroy,
};
