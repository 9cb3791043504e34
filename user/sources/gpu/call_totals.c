#include "sources/gpu/call_totals.h"

#include "sources/gpu/device.h"
#include "stacks/unwind/unwinder.h"

void call_totals_keep_stack(struct call_totals *totals, struct process *process,
			    const struct stack_event *event)
{
	*table_get(&totals->stacks, &event->head.tid, uint32_t) =
		unwinder_stack(&process->space, event);
}

uint32_t call_totals_stack(const struct call_totals *totals, const struct call_event *event)
{
	const uint32_t *stack =
		event->period ? table_find(&totals->stacks, &event->head.tid) : NULL;

	return stack ? *stack : 0;
}

void call_totals_drop_stack(struct call_totals *totals, const struct event *event)
{
	uint32_t *stack = table_find(&totals->stacks, &event->tid);

	if (stack)
		table_remove(&totals->stacks, stack);
}

static void add(struct call_totals *totals, const struct call_event *event, call_tally what,
		uint64_t times)
{
	uint64_t key[] = { event->head.target.process,
			   what.kind,
			   what.subject,
			   what.name,
			   what.variant,
			   what.stack };
	struct record *record = table_get(&totals->tallies, &key, struct record);
	uint64_t lasted_ns = event->head.time_ns - event->start_ns;
	call_tally *sum = &record->calls;

	if (!record->type)
		*record = (struct record){ .type = RECORD_CALLS,
					   .process = event->head.target.process,
					   .calls = { .kind = what.kind,
						      .subject = what.subject,
						      .name = what.name,
						      .variant = what.variant,
						      .stack = what.stack } };
	sum->calls += times;
	sum->errors += what.errors * times;
	sum->total_ns += lasted_ns * times;
	sum->max_ns = MAX(sum->max_ns, lasted_ns);
	sum->is_scaled |= times > 1;
	if (what.errors)
		return;
	sum->bytes += what.bytes * times;
	sum->flops += what.flops * times;
	sum->unsized += what.unsized * times;
}

void call_totals_add(struct call_totals *totals, const struct call_event *event, call_tally what)
{
	add(totals, event, what, 1);
	what.stack = call_totals_stack(totals, event);
	if (what.stack)
		add(totals, event, what, event->period);
}

void call_totals_flush(struct call_totals *totals, struct source *source, uint64_t time_ns,
		       uint64_t cost_ns, uint64_t lost_calls, uint64_t lost_stacks)
{
	table_for_each(struct record, record, &totals->tallies) {
		record->time_ns = time_ns;
		source_write_record(source, record);
	}
	table_clear(&totals->tallies);
	source_write_cost(source, time_ns, cost_ns, lost_calls + lost_stacks);
	if (lost_calls) {
		source_caveat(source, CAVEAT_LOST_CALLS);
		device_caveat(source, CAVEAT_LOST_CALLS);
	}
	if (lost_stacks)
		source_caveat(source, CAVEAT_LOST_CALL_STACKS);
}

void call_totals_cleanup(struct call_totals *totals)
{
	table_clear(&totals->tallies);
	table_clear(&totals->stacks);
}

void call_totals_write_span(struct source *source, const struct call_event *event,
			    enum call_kind kind, uint32_t name)
{
	source_write(source, RECORD_GPU_SPAN, event->head.time_ns, event->head.target.process,
		     .gpu_span = { .tid = event->head.tid,
				   .kind = kind,
				   .name = name,
				   .duration_ns = event->head.time_ns - event->start_ns });
}
