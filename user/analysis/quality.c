#include "analysis/quality.h"

const char *status_name(enum status status)
{
	static const char *const names[] = { "exact", "estimated", "partial", "unavailable",
					     "off" };

	return names[status];
}

const struct source_quality *quality_of(const struct quality *quality, enum source_id id)
{
	static const struct source_quality absent = { .status = STATUS_UNAVAILABLE, .reason = "" };

	return table_find(&quality->sources, &id) ?: &absent;
}

/* Returns NULL for a source that only a later release knows. */
static struct source_quality *get_source(struct quality *quality, const char *name)
{
	enum source_id id = source_id_named(name);
	struct source_quality *source;

	if (id == SOURCE_IDS)
		return NULL;
	source = table_get(&quality->sources, &id, struct source_quality);
	source->id = id;
	source->reason = source->reason ?: "";
	return source;
}

static void add_cost(struct quality *quality, struct source_quality *source,
		     const struct record *record)
{
	quality->overhead_ns += record->cost.overhead_ns;
	quality->lost_events += record->cost.lost_events;
	if (!source)
		return;
	source->overhead_ns += record->cost.overhead_ns;
	source->lost_events += record->cost.lost_events;
}

void quality_add(struct quality *quality, const struct dictionary *dictionary, uint32_t recording,
		 size_t recordings, const struct record *record)
{
	struct source_quality *source;
	enum status status;

	if (record->type == RECORD_COST)
		add_cost(quality,
			 get_source(quality, dictionary_string(dictionary, record->cost.source)),
			 record);
	if (record->type != RECORD_SOURCE)
		return;
	source = get_source(quality, dictionary_string(dictionary, record->source.name));
	if (!source)
		return;
	status = MIN(record->source.status, STATUS_OFF);
	*table_get(&quality->statuses, (&(uint32_t[]){ recording, source->id }), enum status) =
		status;
	/* Of several recordings, the one with the worst status gives the reason. */
	if (recordings > 1 && source->status < STATUS_UNAVAILABLE && *source->reason &&
	    status < source->status)
		return;
	source->status = status;
	source->reason = dictionary_string(dictionary, record->source.reason);
}

static void settle_status(struct quality *quality, struct source_quality *source, size_t recordings)
{
	enum status worst = STATUS_EXACT;
	size_t measured = 0;

	for (uint32_t i = 0; i < recordings; i++) {
		const enum status *status =
			table_find(&quality->statuses, (&(uint32_t[]){ i, source->id }));

		if (status && *status < STATUS_UNAVAILABLE) {
			measured++;
			worst = MAX(worst, *status);
		}
	}
	source->status = measured ? worst : MAX(source->status, STATUS_UNAVAILABLE);
	if (measured && measured < recordings) {
		source->status = STATUS_PARTIAL;
		source->reason = "some of the captures lack it";
	}
}

void quality_finish(struct quality *quality, size_t recordings)
{
	if (recordings == 1)
		return;
	table_for_each(struct source_quality, source, &quality->sources)
		settle_status(quality, source, recordings);
}

void quality_mark_prorated(struct quality *quality)
{
	static const enum source_id with_totals[] = {
		SOURCE_SCHED,	 SOURCE_OPS,  SOURCE_IO,   SOURCE_GPU,	    SOURCE_CUDA,
		SOURCE_COUNTERS, SOURCE_RAPL, SOURCE_NVML, SOURCE_PRESSURE, SOURCE_THROTTLING
	};

	for (size_t i = 0; i < ARRAY_SIZE(with_totals); i++) {
		struct source_quality *source = table_find(&quality->sources, &with_totals[i]);

		if (source && source->status == STATUS_EXACT) {
			source->status = STATUS_ESTIMATED;
			source->reason = "shared out by time";
		}
	}
}

void quality_mark_unflushed(struct quality *quality)
{
	table_for_each(struct source_quality, source, &quality->sources) {
		if (source->status < STATUS_UNAVAILABLE)
			*source = (struct source_quality){
				.id = source->id,
				.status = STATUS_UNAVAILABLE,
				.reason = "the capture ends before its first totals"
			};
	}
}

void quality_cleanup(struct quality *quality)
{
	table_clear(&quality->sources);
	table_clear(&quality->statuses);
}

bool quality_lacks_wakers(const struct source_quality *source)
{
	return strstr(source->reason, "wakers");
}

bool quality_is_routine(const struct source_quality *source)
{
	if (source->status == STATUS_UNAVAILABLE)
		return starts_with(source->reason, "no ");
	return source->status == STATUS_OFF ||
	       (source->status == STATUS_ESTIMATED && !strstr(source->reason, ". "));
}

char *quality_brief_reason(const struct source_quality *source)
{
	return xstrdup(source->reason);
}
