#include "analysis/recordings/range.h"

#include <math.h>

#include "capture/schema.h"

/* The spans of one node or one operator in the current flush. */
struct span_tally {
	double calls;
	double calls_within; /* the range */
	double total_ns;
	double total_within_ns;
};

enum tally_subject {
	BY_NAME,
	BY_NODE,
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

static bool keep_clipped(const struct range *range, struct record *record)
{
	bool is_kept = is_within(range, record->time_ns);

	if (record->type == RECORD_STATE && !is_kept)
		record->state.waker_tid = 0; /* the wake-up is outside the range */
	record_for_each(duration_ns, record, FIELD_DURATION) {
		*duration_ns = overlap_ns(range, record->time_ns, *duration_ns);
		is_kept |= *duration_ns > 0;
	}
	return is_kept;
}

static struct span_tally *tally_of(struct range *range, enum tally_subject subject, uint64_t id)
{
	return table_get(&range->spans, (&(uint64_t[]){ subject, id }), struct span_tally);
}

static void tally_span(struct span_tally *tally, uint64_t duration_ns, bool is_kept)
{
	tally->calls++;
	tally->total_ns += (double)duration_ns;
	if (is_kept) {
		tally->calls_within++;
		tally->total_within_ns += (double)duration_ns;
	}
}

/* An operator's shortest and longest call in the range are those of its spans there. */
static void note_span(struct range *range, void *context, const struct record *record)
{
	uint64_t duration_ns = record->span.duration_ns;
	bool is_kept = is_within(range, record->time_ns);

	tally_span(tally_of(range, BY_NODE, record->span.node), duration_ns, is_kept);
	tally_span(tally_of(range, BY_NAME, record->span.name), duration_ns, is_kept);
	if (is_kept)
		range->visit(context,
			     &(struct record){ RECORD_OP_TOTALS, .process = record->process,
					       .op_totals = { .name = record->span.name,
							      .min_ns = duration_ns,
							      .max_ns = duration_ns } });
}

/* As after attaching, a block from before the range is not counted, and its free is unmatched. */
static bool keep_event(const struct range *range, struct record *record)
{
	const uint64_t *age_ns = record_field(record, FIELD_AGE);

	if (!is_within(range, record->time_ns))
		return false;
	if (!age_ns || record->time_ns - MIN(*age_ns, record->time_ns) >= range->from_ns)
		return true;
	if (record->type != RECORD_FREE)
		return false;
	*record = (struct record){ RECORD_POOL_TOTALS, record->time_ns, record->process,
				   .pool_totals = { .unmatched_frees = 1,
						    .pool = record->block.pool } };
	return true;
}

/* The share of the time since the last flush that is within the range. */
static double time_share(const struct range *range, const struct record *record)
{
	uint64_t period_ns = record->time_ns - MIN(range->flushed_ns, record->time_ns);

	if (!period_ns)
		return is_within(range, record->time_ns) ? 1 : 0;
	return (double)overlap_ns(range, record->time_ns, period_ns) / (double)period_ns;
}

static void share_out(struct range *range, double share, uint64_t *delta)
{
	if (share >= 1)
		return;
	range->has_shared_out |= share > 0 && *delta;
	*delta = (uint64_t)round((double)*delta * share);
}

/* Where a flush straddles an end of the range, a node's totals are shared out as its spans fall. */
static bool keep_straddling_node(struct range *range, struct record *record, double by_time)
{
	typeof(record->node_totals) *totals = &record->node_totals;
	const struct span_tally *tally = tally_of(range, BY_NODE, totals->id);
	double by_calls = tally->calls ? tally->calls_within / tally->calls : by_time;
	double by_duration = tally->total_ns ? tally->total_within_ns / tally->total_ns : by_calls;

	record_for_each(delta, record, FIELD_DELTA) {
		bool is_time = delta == &totals->total_ns || delta == &totals->self_ns;

		share_out(range, is_time ? by_duration : by_calls, delta);
	}
	return by_calls > 0;
}

static bool keep_totals(struct range *range, struct record *record)
{
	double share = time_share(range, record);

	if (share == 0)
		return false;
	if (record->type == RECORD_NODE_TOTALS && share < 1)
		return keep_straddling_node(range, record, share);
	if (record->type == RECORD_OP_BUCKET && share < 1)
		return tally_of(range, BY_NAME, record->op_bucket.name)->calls_within > 0;
	if (record->type == RECORD_READING && record->reading.quantity >= QUANTITY_LEVELS)
		return true;
	/* A thread's longest wait so far was in the range, if all the time so far was. */
	if (record->type == RECORD_THREAD && !range->from_ns && share == 1)
		return true;
	record_for_each(extreme, record, FIELD_EXTREME)
		*extreme = 0;
	record_for_each(delta, record, FIELD_DELTA)
		share_out(range, share, delta);
	return true;
}

/* Cuts the record down to the range. Returns whether anything is left. */
static bool keep(struct range *range, struct record *record)
{
	switch (record_schemas[record->type].range) {
	case RANGE_ALWAYS:
		return true;
	case RANGE_UNTIL_END:
		return record->time_ns <= range->to_ns;
	case RANGE_WITHIN:
		return keep_event(range, record);
	case RANGE_CLIPPED:
		return keep_clipped(range, record);
	case RANGE_SHARED:
		return keep_totals(range, record);
	case RANGE_NEVER:
		break;
	}
	return false;
}

void range_pass(struct range *range, void *context, struct record *record)
{
	if (record->type == RECORD_SESSION) {
		record->session.start_unix_ns += range->from_ns;
	} else if (record->type == RECORD_TICK) {
		range->flushed_ns = record->time_ns;
		table_clear(&range->spans);
	} else if (record->type == RECORD_SPAN) {
		note_span(range, context, record);
	} else if (record->type == RECORD_RESIDENT && range->from_ns) {
		record->resident.peak_bytes = record->resident.bytes; /* it may be from earlier */
	}
	if (!keep(range, record))
		return;
	record->time_ns = MIN(MAX(record->time_ns, range->from_ns), range->to_ns) - range->from_ns;
	range->visit(context, record);
}
