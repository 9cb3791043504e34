#include "analysis/recordings/range.h"

#include <math.h>

struct span_tally {
	double calls[2]; /* all, and those within the range */
	double total_ns[2];
};

static bool is_within(const struct range *range, uint64_t time_ns)
{
	return time_ns >= range->from_ns && time_ns <= range->to_ns;
}

static uint64_t overlap_ns(const struct range *range, uint64_t end_ns, uint64_t duration_ns)
{
	uint64_t start_ns = MAX(end_ns - MIN(duration_ns, end_ns), range->from_ns);

	end_ns = MIN(end_ns, range->to_ns);
	return end_ns - MIN(start_ns, end_ns);
}

static bool clip(const struct range *range, const struct record *record, uint64_t *duration_ns)
{
	*duration_ns = overlap_ns(range, record->time_ns, *duration_ns);
	return *duration_ns || is_within(range, record->time_ns);
}

static double time_share(const struct range *range, const struct record *record)
{
	uint64_t period_ns = record->time_ns - MIN(range->flushed_ns, record->time_ns);

	return period_ns ? (double)overlap_ns(range, record->time_ns, period_ns) / (double)period_ns
			 : is_within(range, record->time_ns);
}

/* Scales the fields from first to last. Returns whether anything is left. */
static bool share_out(struct range *range, double share, uint64_t *first, const uint64_t *last)
{
	for (; share < 1 && first <= last; first++) {
		range->has_shared_out |= share > 0 && *first;
		*first = (uint64_t)round((double)*first * share);
	}
	return share > 0;
}

static struct span_tally *tally_of(struct range *range, bool is_node, uint64_t id)
{
	return table_get(&range->spans, (&(uint64_t[]){ is_node, id }), struct span_tally);
}

/* An operator's totals are shared out as its single calls fall, where the capture has them. */
static double share_by(const double *amounts, double by_time)
{
	return amounts[0] ? amounts[1] / amounts[0] : by_time;
}

static bool keep_span(struct range *range, void *context, struct record *record)
{
	struct span_tally *tallies[] = { tally_of(range, true, record->span.node),
					 tally_of(range, false, record->span.name) };
	uint64_t duration_ns = record->span.duration_ns;
	bool is_kept = is_within(range, record->time_ns);

	for (size_t i = 0; i < ARRAY_SIZE(tallies); i++) {
		tallies[i]->calls[0]++;
		tallies[i]->calls[1] += is_kept;
		tallies[i]->total_ns[0] += (double)duration_ns;
		tallies[i]->total_ns[1] += (double)(is_kept * duration_ns);
	}
	if (is_kept)
		range->visit(context, &(struct record){ RECORD_OP_TOTALS, 0, record->process,
							.op_totals = { record->span.name,
								       .min_ns = duration_ns,
								       duration_ns } });
	return is_kept;
}

static bool keep_node_totals(struct range *range, struct record *record, double by_time)
{
	typeof(record->node_totals) *totals = &record->node_totals;
	const struct span_tally *tally = tally_of(range, true, totals->id);
	double by_calls = by_time > 0 && by_time < 1 ? share_by(tally->calls, by_time) : by_time;

	share_out(range, by_time > 0 && by_time < 1 ? share_by(tally->total_ns, by_calls) : by_time,
		  &totals->total_ns, &totals->self_ns);
	share_out(range, by_calls, &totals->declared_flops, &totals->declared_bytes);
	return share_out(range, by_calls, &totals->calls, &totals->timed_calls);
}

static bool keep_totals(struct range *range, struct record *record)
{
	double share = time_share(range, record);

	switch (record->type) {
	case RECORD_COST:
		return share_out(range, share, &record->cost.overhead_ns,
				 &record->cost.overhead_ns);
	case RECORD_THREAD:
		record->thread.max_runqueue_ns *= !range->from_ns && share == 1;
		return share_out(range, share, &record->thread.switches,
				 &record->thread.migrations);
	case RECORD_RUNQUEUE:
		return share_out(range, share, &record->runqueue.waits, &record->runqueue.waits);
	case RECORD_WAIT_TOTALS:
		return share_out(range, share, &record->wait_totals.total_ns,
				 &record->wait_totals.placed_count);
	case RECORD_CALLS:
		share_out(range, share, &record->calls.bytes, &record->calls.flops);
		return share_out(range, share, &record->calls.calls, &record->calls.total_ns);
	case RECORD_READING:
		return record->reading.quantity >= QUANTITY_LEVELS
			       ? share > 0
			       : share_out(range, share, &record->reading.value,
					   &record->reading.measured_ns);
	case RECORD_POOL_TOTALS:
		record->pool_totals.peak_bytes = 0;
		return share_out(range, share, &record->pool_totals.allocations,
				 &record->pool_totals.unmatched_frees);
	case RECORD_OP_TOTALS:
		record->op_totals.min_ns = UINT64_MAX; /* its extremes are the whole run's */
		return share_out(range, share, &record->op_totals.calls,
				 &record->op_totals.self_ns) &&
		       record->op_totals.calls;
	case RECORD_OP_BUCKET:
		return share > 0 &&
		       (share == 1 || tally_of(range, false, record->op_bucket.name)->calls[1]);
	case RECORD_NODE_TOTALS:
		return keep_node_totals(range, record, share);
	default:
		return is_within(range, record->time_ns);
	}
}

/* As after attaching, a block from before the range is not counted. */
static bool keep_block(struct range *range, struct record *record, uint64_t age_ns)
{
	bool is_older = record->time_ns - MIN(age_ns, record->time_ns) < range->from_ns;

	if (is_older && record->type == RECORD_FREE && is_within(range, record->time_ns)) {
		*record = (struct record){ RECORD_POOL_TOTALS, record->time_ns, record->process,
					   .pool_totals = { .unmatched_frees = 1,
							    .pool = record->block.pool } };
		return true;
	}
	return !is_older && is_within(range, record->time_ns);
}

static bool keep(struct range *range, void *context, struct record *record)
{
	switch (record->type) {
	case RECORD_SESSION:
		record->session.start_unix_ns += range->from_ns;
		return true;
	case RECORD_TICK:
		range->flushed_ns = record->time_ns;
		table_clear(&range->spans);
		return true;
	case RECORD_PROPERTY:
	case RECORD_SOURCE:
	case RECORD_END:
	case RECORD_OP_FUNCTION:
	case RECORD_OP_NODE:
	case RECORD_OP_SCALE:
		return true;
	case RECORD_RESIDENT:
		if (range->from_ns)
			record->resident.peak_bytes = record->resident.bytes;
		/* fall through */
	case RECORD_PROCESS:
	case RECORD_EXIT:
	case RECORD_OP_CAVEAT:
	case RECORD_EPOCH_START:
	case RECORD_EPOCH_STOP:
	case RECORD_POOL_END:
		return record->time_ns <= range->to_ns;
	case RECORD_SPAN:
		return keep_span(range, context, record);
	case RECORD_STATE:
		record->state.waker_tid *= is_within(range, record->time_ns);
		return clip(range, record, &record->state.duration_ns);
	case RECORD_WAIT:
		return clip(range, record, &record->wait.total_ns);
	case RECORD_GPU_SPAN:
		return clip(range, record, &record->gpu_span.duration_ns);
	case RECORD_FREE:
		return keep_block(range, record, record->block.age_ns);
	case RECORD_USAGE:
		return keep_block(range, record, record->usage.age_ns);
	default:
		return keep_totals(range, record);
	}
}

void range_pass(struct range *range, void *context, struct record *record)
{
	if (!keep(range, context, record))
		return;
	record->time_ns = MIN(MAX(record->time_ns, range->from_ns), range->to_ns) - range->from_ns;
	range->visit(context, record);
}
