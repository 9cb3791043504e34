#include "analysis/quality.h"

/* What one recording says of one source. */
struct source_caveats {
	enum status status;
	enum caveat_code idle;
	struct table by_serial;	   /* struct caveat; each capture of a recording repeats them */
	const char *old_sentences; /* all that a capture of 0.1.0 has; else empty or NULL */
	char *reason;
};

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

static struct source_caveats *get_caveats(struct quality *quality, uint32_t recording,
					  enum source_id id)
{
	return table_get(&quality->caveats, (&(uint32_t[]){ recording, id }),
			 struct source_caveats);
}

static void add_status(struct source_quality *source, struct source_caveats *caveats,
		       size_t recordings, const struct dictionary *dictionary,
		       const struct record *record)
{
	caveats->status = MIN(record->source.status, STATUS_OFF);
	caveats->idle = record->source.idle;
	caveats->old_sentences =
		record->source.reason ? dictionary_string(dictionary, record->source.reason) : NULL;
	/* Of several recordings, the one with the worst status gives the reason. */
	if (recordings > 1 && source->status < STATUS_UNAVAILABLE &&
	    caveats->status < source->status)
		return;
	source->status = caveats->status;
	source->caveats = caveats;
}

static void add_caveat(struct source_caveats *caveats, const struct dictionary *dictionary,
		       const struct record *record)
{
	*table_get(&caveats->by_serial, &record->caveat.serial, struct caveat) = (struct caveat){
		.code = record->caveat.code,
		.cause = record->caveat.cause,
		.name = dictionary_string(dictionary, record->caveat.name),
		.file = dictionary_string(dictionary, record->caveat.file),
		.message = dictionary_string(dictionary, record->caveat.message),
		.number = record->caveat.number,
	};
}

void quality_add(struct quality *quality, const struct dictionary *dictionary, uint32_t recording,
		 size_t recordings, const struct record *record)
{
	struct source_quality *source;

	if (record->type == RECORD_COST) {
		add_cost(quality,
			 get_source(quality, dictionary_string(dictionary, record->cost.source)),
			 record);
	} else if (record->type == RECORD_SOURCE) {
		source = get_source(quality, dictionary_string(dictionary, record->source.name));
		if (source)
			add_status(source, get_caveats(quality, recording, source->id), recordings,
				   dictionary, record);
	} else if (record->type == RECORD_CAVEAT) {
		source = get_source(quality, dictionary_string(dictionary, record->caveat.source));
		if (source)
			add_caveat(get_caveats(quality, recording, source->id), dictionary, record);
	}
}

/* The caller frees it. */
static char *word_caveats(const struct source_caveats *caveats, enum source_id id)
{
	char *words = NULL;

	if (caveats->old_sentences)
		return xstrdup(caveats->old_sentences);
	if (caveats->idle)
		return caveat_word(&(struct caveat){ .code = caveats->idle }, id);
	table_for_each(const struct caveat, caveat, &caveats->by_serial) {
		scoped(memory) char *sentence = caveat_word(caveat, id);

		words = reconcat(words, words ?: "", words ? ". " : "", sentence, NULL);
	}
	return words ?: xstrdup("");
}

struct caveat_summary {
	size_t count;
	unsigned int traits; /* enum caveat_trait */
};

/* The only place where sentences are read. 0.1.0 wrote no codes, and its wording cannot change. */
static struct caveat_summary summarize_old_sentences(const char *sentences)
{
	struct caveat_summary summary = { .count = strstr(sentences, ". ") ? 2 : 1 };

	if (starts_with(sentences, "no "))
		summary.traits |= TRAIT_NOTHING_TO_MEASURE;
	if (strstr(sentences, "wakers"))
		summary.traits |= TRAIT_LACKS_WAKERS;
	return summary;
}

static struct caveat_summary summarize(const struct source_caveats *caveats)
{
	struct caveat_summary summary = {};

	if (!caveats)
		return summary;
	if (caveats->old_sentences)
		return summarize_old_sentences(caveats->old_sentences);
	if (caveats->idle)
		return (struct caveat_summary){ 1, caveat_kind_of(caveats->idle)->traits };
	table_for_each(const struct caveat, caveat, &caveats->by_serial) {
		summary.count++;
		summary.traits |= caveat_kind_of(caveat->code)->traits;
	}
	return summary;
}

static void replace_reason(struct source_quality *source, enum caveat_code code)
{
	source->status = caveat_kind_of(code)->status;
	source->reason = caveat_kind_of(code)->text;
	source->caveats = NULL;
}

static void settle_source(struct quality *quality, struct source_quality *source, size_t recordings)
{
	enum status worst = STATUS_EXACT;
	size_t measured = 0;

	for (uint32_t i = 0; i < recordings; i++) {
		struct source_caveats *caveats =
			table_find(&quality->caveats, (&(uint32_t[]){ i, source->id }));

		if (caveats && caveats == source->caveats)
			source->reason = caveats->reason = word_caveats(caveats, source->id);
		if (caveats && caveats->status < STATUS_UNAVAILABLE) {
			measured++;
			worst = MAX(worst, caveats->status);
		}
		if (summarize(caveats).traits & TRAIT_LACKS_WAKERS)
			source->lacks_wakers = true;
	}
	if (recordings == 1)
		return;
	source->status = measured ? worst : MAX(source->status, STATUS_UNAVAILABLE);
	if (measured && measured < recordings)
		replace_reason(source, CAVEAT_NOT_IN_EVERY_CAPTURE);
}

void quality_finish(struct quality *quality, size_t recordings)
{
	table_for_each(struct source_quality, source, &quality->sources)
		settle_source(quality, source, recordings);
}

void quality_mark_prorated(struct quality *quality)
{
	static const enum source_id with_totals[] = {
		SOURCE_SCHED,	 SOURCE_OPS,  SOURCE_IO,   SOURCE_GPU,	    SOURCE_CUDA,
		SOURCE_COUNTERS, SOURCE_RAPL, SOURCE_NVML, SOURCE_PRESSURE, SOURCE_THROTTLING
	};

	for (size_t i = 0; i < ARRAY_SIZE(with_totals); i++) {
		struct source_quality *source = table_find(&quality->sources, &with_totals[i]);

		if (source && source->status == STATUS_EXACT)
			replace_reason(source, CAVEAT_PRORATED);
	}
}

void quality_mark_unflushed(struct quality *quality)
{
	table_for_each(struct source_quality, source, &quality->sources) {
		if (source->status < STATUS_UNAVAILABLE) {
			*source = (struct source_quality){ .id = source->id };
			replace_reason(source, CAVEAT_NEVER_FLUSHED);
		}
	}
}

void quality_cleanup(struct quality *quality)
{
	table_clear(&quality->sources);
	table_for_each(struct source_caveats, caveats, &quality->caveats) {
		table_clear(&caveats->by_serial);
		free(caveats->reason);
	}
	table_clear(&quality->caveats);
}

bool quality_is_routine(const struct source_quality *source)
{
	if (source->status == STATUS_UNAVAILABLE)
		return summarize(source->caveats).traits & TRAIT_NOTHING_TO_MEASURE;
	return source->status == STATUS_OFF ||
	       (source->status == STATUS_ESTIMATED && summarize(source->caveats).count <= 1);
}

static int weight_of(const struct caveat *caveat)
{
	const char *remedy = caveat_kind_of(caveat->cause ?: caveat->code)->remedy;

	return 2 * (int)caveat_kind_of(caveat->code)->status + (remedy ? 1 : 0);
}

void quality_split_reason(const struct source_quality *source, char **chief, char **rest)
{
	const struct source_caveats *caveats = source->caveats;
	const struct caveat *first = NULL;

	*rest = xstrdup("");
	if (caveats && !caveats->old_sentences && !caveats->idle)
		first = table_first(&caveats->by_serial);
	if (!first) {
		*chief = xstrdup(source->reason);
		return;
	}
	table_for_each(const struct caveat, caveat, &caveats->by_serial) {
		if (weight_of(caveat) > weight_of(first))
			first = caveat;
	}
	*chief = caveat_word(first, source->id);
	table_for_each(const struct caveat, caveat, &caveats->by_serial) {
		scoped(memory) char *sentence = caveat_word(caveat, source->id);

		if (caveat != first)
			*rest = reconcat(*rest, *rest, **rest ? ". " : "", sentence, NULL);
	}
}

uint32_t quality_word_operator_caveat(const operator_caveat *caveat, struct dictionary *dictionary)
{
	scoped(memory) char *words = NULL;

	if (!caveat->code)
		return caveat->reason;
	words = caveat_word(&(struct caveat){ .code = caveat->code,
					      .cause = caveat->cause,
					      .file = dictionary_string(dictionary, caveat->file) },
			    SOURCE_OPS);
	return dictionary_add_string(dictionary, words);
}
