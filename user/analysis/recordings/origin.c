#include "analysis/recordings/origin.h"

/* Of what a recorder counts from its own start, how much came before this capture. */
struct baseline {
	uint64_t figures[2];
};

static uint64_t *baseline_of(struct origin *origin, enum record_type type, uint64_t process,
			     uint64_t subject)
{
	return table_get(&origin->baselines, (&(uint64_t[]){ type, process, subject }),
			 struct baseline)
		->figures;
}

static void subtract(uint64_t *figure, uint64_t *baseline, bool is_carried)
{
	*baseline = is_carried ? *figure : *baseline;
	*figure -= MIN(*baseline, *figure);
}

/* The part of a wait from before the capture is in an earlier one's totals. */
static void clip_wait(struct origin *origin, struct record *record, uint64_t age_ns)
{
	uint64_t cut_ns = record->wait.total_ns - MIN(age_ns, record->wait.total_ns);

	record->wait.total_ns -= cut_ns;
	*baseline_of(origin, RECORD_WAIT, record->process, record->wait.reason) +=
		cut_ns * record->wait.period;
}

static void unplace(struct origin *origin, struct record *record)
{
	uint64_t *cut_ns =
		baseline_of(origin, RECORD_WAIT, record->process, record->wait_totals.reason);
	uint64_t taken_ns = MIN(*cut_ns, record->wait_totals.placed_ns);

	record->wait_totals.placed_ns -= taken_ns;
	*cut_ns -= taken_ns;
}

static void forget_past(struct origin *origin, struct record *record)
{
	bool is_carried = !record->time_ns && !origin->is_continued;
	uint64_t *baseline;

	switch (record->type) {
	case RECORD_TICK:
		subtract(&record->tick.recorder_cpu_ns, baseline_of(origin, record->type, 0, 0),
			 is_carried);
		break;
	case RECORD_OP_SCALE:
		baseline = baseline_of(origin, record->type, record->process, record->scale.id);
		subtract(&record->scale.whole, baseline, is_carried);
		subtract(&record->scale.in_windows, baseline + 1, is_carried);
		break;
	case RECORD_RESIDENT:
		baseline = baseline_of(origin, record->type, record->process, 0);
		*baseline = is_carried ? record->resident.peak_bytes : *baseline;
		if (record->resident.peak_bytes <= *baseline)
			record->resident.peak_bytes = record->resident.bytes;
		break;
	case RECORD_WAIT:
		clip_wait(origin, record, record->time_ns + origin->offset_ns - origin->start_ns);
		break;
	case RECORD_WAIT_TOTALS:
		unplace(origin, record);
		break;
	case RECORD_THREAD:
		record->thread.max_runqueue_ns = 0;
		break;
	case RECORD_POOL_TOTALS:
		record->pool_totals.peak_bytes = 0;
		break;
	default:
		break;
	}
}

static void set_apart(struct record *record, uint64_t index)
{
	uint64_t *ids[3] = { &record->process };

	if (record->type == RECORD_STATE) {
		ids[1] = &record->state.waker_process;
	} else if (record->type == RECORD_WAIT) {
		ids[1] = &record->wait.lock;
	} else if (record->type == RECORD_SPAN) {
		ids[1] = &record->span.node;
	} else if (record->type == RECORD_OP_CAVEAT) {
		ids[1] = &record->op_caveat.scale;
	} else if (record->type >= RECORD_OP_NODE && record->type <= RECORD_OP_SCALE) {
		ids[1] = &record->fields[0];
	}
	if (record->type == RECORD_OP_NODE) {
		record->node.parent ^= record->node.parent ? index << 48 : 0;
		ids[2] = &record->node.scale;
	}
	for (size_t i = 0; i < ARRAY_SIZE(ids) && ids[i]; i++)
		*ids[i] ^= *ids[i] ? index << 48 : 0;
}

void origin_pass(struct origin *origin, uint64_t index, void *context, struct record *record)
{
	struct range *range = &origin->range;

	if (origin->is_continued &&
	    (record->type == RECORD_SESSION || record->type == RECORD_RESUMED ||
	     record->type == RECORD_PROPERTY || record->type == RECORD_HELD))
		return;
	origin->is_resumed |= record->type == RECORD_RESUMED;
	if (origin->is_resumed)
		forget_past(origin, record);
	if (index)
		set_apart(record, index);
	record->time_ns += origin->offset_ns;
	origin->end_ns = MAX(origin->end_ns, record->time_ns);
	if (origin->is_resumed || range->from_ns || range->to_ns != UINT64_MAX)
		range_pass(range, context, record);
	else
		range->visit(context, record);
}

void origin_cleanup(struct origin *origin)
{
	table_clear(&origin->baselines);
	table_clear(&origin->range.spans);
}
