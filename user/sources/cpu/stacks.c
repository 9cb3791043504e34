/* Not a source of events: it keeps JIT names fresh, and says what every source's stacks lack. */
#include "sources/source.h"
#include "stacks/unwind/pc_lookup.h"

static void stacks_tick(struct source *source, uint64_t time_ns)
{
	table_for_each(struct process, process, &source->context->processes)
		pc_lookup_refresh_jit(&process->space);
}

static void stacks_flush(struct source *source, uint64_t time_ns)
{
	table_for_each(void, problem, &source_library(source)->problems)
		source_caveat(source, CAVEAT_STACKS_LACK, .message = table_key(problem));
}

const struct source_ops stacks_ops = {
	.purpose = "native and Python frames, with names and lines",
	.tick = stacks_tick,
	.flush = stacks_flush,
};
