/* Sums the calls that a GPU's source is told of one by one, and gives them their stacks. */
#pragma once

#include "gpu_events.h"
#include "sources/source.h"

#define CALL_STACKS_PER_BUDGET_PERCENT 30 /* a second */

typedef typeof(((struct record *)0)->calls) call_tally;

/* Zeroed, it is empty. */
struct call_totals {
	struct table tallies;
	struct table stacks; /* by tid, from a stack's event until that of its call */
};

void call_totals_keep_stack(struct call_totals *totals, struct process *process,
			    const struct stack_event *event);
/* 0 if the call has none. */
uint32_t call_totals_stack(const struct call_totals *totals, const struct call_event *event);
/* Call it once the call's event has been dealt with. */
void call_totals_drop_stack(struct call_totals *totals, const struct event *event);

/* Takes the call's count and time from the event, and the rest from what. */
void call_totals_add(struct call_totals *totals, const struct call_event *event, call_tally what);
/* Writes the sums, and what the BPF programs have cost and lost since the start. */
void call_totals_flush(struct call_totals *totals, struct source *source, uint64_t time_ns,
		       uint64_t cost_ns, uint64_t lost_calls, uint64_t lost_stacks);
void call_totals_cleanup(struct call_totals *totals);

/* Puts it on the timeline. */
void call_totals_write_span(struct source *source, const struct call_event *event,
			    enum call_kind kind, uint32_t name);
