#include "analysis/recordings/origin.h"

#include <assert.h>

#include "capture/schema.h"

/* In a merge, the origin's index goes in the bits of an id from this one up. */
#define ORIGIN_ID_SHIFT 48
static_assert(MAX_ORIGINS <= 1 << (64 - ORIGIN_ID_SHIFT), "an origin's index must fit in an id");

static uint64_t *clipped_ns_of(struct origin *origin, uint64_t process, uint64_t reason)
{
	return table_get(&origin->clipped_waits, (&(uint64_t[]){ process, reason }), uint64_t);
}

/* The part of a wait from before the capture is in an earlier capture's totals. */
static void clip_wait(struct origin *origin, struct record *record)
{
	uint64_t since_start_ns = record->time_ns + origin->offset_ns - origin->start_ns;
	uint64_t cut_ns = record->wait.total_ns - MIN(since_start_ns, record->wait.total_ns);

	record->wait.total_ns -= cut_ns;
	*clipped_ns_of(origin, record->process, record->wait.reason) +=
		cut_ns * record->wait.period;
}

/* Totals say how much time the RECORD_WAITs stand for, so they lose what clip_wait() has cut. */
static void clip_wait_totals(struct origin *origin, struct record *record)
{
	uint64_t *cut_ns = clipped_ns_of(origin, record->process, record->wait_totals.reason);
	uint64_t taken_ns = MIN(*cut_ns, record->wait_totals.placed_ns);

	record->wait_totals.placed_ns -= taken_ns;
	*cut_ns -= taken_ns;
}

/* Rotation repeats each lasting record at time 0, and that copy is the baseline of later ones. */
static const struct record *baseline_of(struct origin *origin, const struct record *record)
{
	struct record_key key = record_key(record);
	struct record *baseline = table_get(&origin->baselines, &key, struct record);

	if (!record->time_ns && !origin->is_continued)
		*baseline = *record;
	return baseline;
}

/* Takes out of a record what it counts from before the origin's first capture. */
static void forget_past(struct origin *origin, struct record *record)
{
	if (record_field(record, FIELD_RUNNING_TOTAL)) {
		const struct record *baseline = baseline_of(origin, record);

		record_for_each(total, record, FIELD_RUNNING_TOTAL)
			*total -= MIN(baseline->fields[total - record->fields], *total);
	}
	record_for_each(extreme, record, FIELD_EXTREME)
		*extreme = 0;
	if (record->type == RECORD_WAIT)
		clip_wait(origin, record);
	if (record->type == RECORD_WAIT_TOTALS)
		clip_wait_totals(origin, record);
	/* A peak is this capture's only if it is above the one that the capture began with. */
	if (record->type == RECORD_RESIDENT &&
	    record->resident.peak_bytes <= baseline_of(origin, record)->resident.peak_bytes)
		record->resident.peak_bytes = record->resident.bytes;
}

static void renumber(uint64_t *id, uint64_t index)
{
	if (*id)
		*id ^= index << ORIGIN_ID_SHIFT;
}

void origin_pass(struct origin *origin, uint64_t index, void *context, struct record *record)
{
	struct range *range = &origin->range;

	if (origin->is_continued && record_is_preamble(record))
		return;
	origin->is_resumed |= record->type == RECORD_RESUMED;
	if (origin->is_resumed)
		forget_past(origin, record);
	if (index) {
		renumber(&record->process, index);
		record_for_each(id, record, FIELD_ID)
			renumber(id, index);
	}
	record->time_ns += origin->offset_ns;
	origin->end_ns = MAX(origin->end_ns, record->time_ns);
	if (origin->is_resumed || range->from_ns || range->to_ns != UINT64_MAX)
		range_pass(range, context, record);
	else
		range->visit(context, record);
}

enum origin_target origin_parse_target(const char *value)
{
	if (strcmp(value, "command") == 0)
		return FOLLOWS_COMMAND;
	if (starts_with(value, "cgroup ") || starts_with(value, "container "))
		return FOLLOWS_CGROUP;
	return strcmp(value, "the whole host") == 0 ? FOLLOWS_HOST : FOLLOWS_PROCESSES;
}

void origin_cleanup(struct origin *origin)
{
	table_clear(&origin->baselines);
	table_clear(&origin->clipped_waits);
	table_clear(&origin->range.spans);
}
