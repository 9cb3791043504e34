/* pprof's gzipped protobuf, for `go tool pprof` and for the servers that take it. */
#include <zlib.h>

#include "analysis/notes.h"
#include "pprof.pb-c.h"
#include "report/stacks/flame.h"

#define MAX_VALUES 5
#define GZIP_WRAPPER 16

struct pprof {
	const struct profile *profile;
	byte_vec packed;
	struct dictionary strings;
	/* Each numbers its keys from 1, in the order written. */
	struct table mappings;
	struct table functions;
	struct table locations;
};

static void write_piece(struct pprof *pprof, const Pp__Profile *piece)
{
	vec_reserve(&pprof->packed, pprof->packed.count + pp__profile__get_packed_size(piece));
	pprof->packed.count += pp__profile__pack(piece, pprof->packed.items + pprof->packed.count);
}

#define WRITE_ONE(pprof, field, pointer)                \
	({                                              \
		Pp__Profile piece_ = PP__PROFILE__INIT; \
		typeof(pointer) item_ = (pointer);      \
		piece_.n_##field = 1;                   \
		piece_.field = &item_;                  \
		write_piece(pprof, &piece_);            \
	})

/* pprof prints them on a terminal. */
static int64_t text_of(struct pprof *pprof, const char *text)
{
	scoped(memory) char *shown = text_printable(text, SIZE_MAX);

	return dictionary_add_string(&pprof->strings, shown);
}

static int64_t string_of(struct pprof *pprof, uint32_t id)
{
	return text_of(pprof, profile_string(pprof->profile, id));
}

/* Returns whether the key is new. */
static bool number(struct table *table, uint64_t key, uint64_t *id)
{
	uint64_t *known = table_get(table, &key, uint64_t);
	bool is_new = !*known;

	*id = *known = *known ?: table_count(table);
	return is_new;
}

static uint64_t location_of(struct pprof *pprof, uint32_t id)
{
	const struct frame *frame = &pprof->profile->dictionary.frames.items[id];
	Pp__Location location = PP__LOCATION__INIT;
	Pp__Function function = PP__FUNCTION__INIT;
	Pp__Mapping mapping = PP__MAPPING__INIT;
	Pp__Line line = PP__LINE__INIT;

	if (!number(&pprof->locations, id, &location.id))
		return location.id;
	if (number(&pprof->mappings, frame->module, &mapping.id)) {
		mapping.filename = string_of(pprof, frame->module);
		mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers =
			mapping.has_inline_frames = true;
		WRITE_ONE(pprof, mapping, &mapping);
	}
	if (number(&pprof->functions, (uint64_t)frame->function << 32 | frame->file,
		   &function.id)) {
		function.name = id ? string_of(pprof, frame->function) : text_of(pprof, "[other]");
		function.filename = string_of(pprof, frame->file);
		WRITE_ONE(pprof, function, &function);
	}
	line.function_id = function.id;
	line.line = frame->line;
	location.mapping_id = mapping.id;
	location.line = &line;
	WRITE_ONE(pprof, location, &location);
	return location.id;
}

static void write_sample(struct pprof *pprof, uint32_t stack, const uint64_t *values, size_t count)
{
	const struct dictionary *dictionary = &pprof->profile->dictionary;
	scoped(vec) vec(uint64_t) locations = {};
	Pp__Sample sample = PP__SAMPLE__INIT;

	if (!stack)
		vec_push(&locations, location_of(pprof, 0));
	for (; stack; stack = dictionary_caller(dictionary, stack))
		vec_push(&locations, location_of(pprof, dictionary->stacks.items[stack].frame));
	sample.n_location_id = locations.count;
	sample.location_id = locations.items;
	sample.n_value = count;
	sample.value = (int64_t *)values;
	WRITE_ONE(pprof, sample, &sample);
}

struct row {
	uint32_t stack;
	uint64_t weight;
	uint64_t values[MAX_VALUES];
};

typedef vec(struct row) row_vec;

/* Returns how many values each has. */
static size_t list_rows(row_vec *rows, const struct profile *profile,
			const struct report_options *options)
{
	if (options->metric == METRIC_CPU || options->metric == METRIC_DEVICE) {
		vec_for_each(row, options->metric == METRIC_CPU ? &profile->cpu.stacks
								: &profile->device_time.stacks)
			vec_push(rows, { row->stack, row->weight, { row->weight } });
		return 1;
	}
	if (options->metric == METRIC_WAIT) {
		vec_for_each(site, &profile->waits.sites)
			vec_push(rows,
				 { site->stack, site->total_ns, { site->count, site->total_ns } });
		return 2;
	}
	vec_for_each(site, &profile->memory.pools[options->pool].sites) {
		const struct pool_figures *held = &(*site)->part.figures;

		vec_push(rows, { (*site)->stack,
				 MAX(held->allocated_bytes, held->live_bytes),
				 { held->allocations, held->allocated_bytes, held->live_allocations,
				   held->live_bytes, held->peak_bytes } });
	}
	return MAX_VALUES;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(b->weight, a->weight) ?: COMPARE(a->stack, b->stack);
}

/* Those past --top share one sample, so that the totals hold. */
static void write_samples(struct pprof *pprof, const struct report_options *options)
{
	scoped(vec) row_vec rows = {};
	size_t count = list_rows(&rows, pprof->profile, options),
	       kept = MIN(rows.count, options->top ?: SIZE_MAX);
	uint64_t rest[MAX_VALUES] = {};

	vec_sort(&rows, heaviest_first);
	for (size_t i = 0; i < rows.count; i++) {
		if (i < kept)
			write_sample(pprof, rows.items[i].stack, rows.items[i].values, count);
		for (size_t value = 0; i >= kept && value < count; value++)
			rest[value] += rows.items[i].values[value];
	}
	if (kept < rows.count)
		write_sample(pprof, 0, rest, count);
}

/* The names are those of Go's own profiles, by which servers tell the kinds apart. */
static void write_header(struct pprof *pprof, const struct report_options *options)
{
	static const char *const cpu[] = { "cpu", "nanoseconds", NULL }, *const waits[] = {
		"contentions", "count", "delay", "nanoseconds", NULL
	};
	static const char *const device[] = { "device", "nanoseconds", NULL };
	static const char *const memory[] = { "alloc_objects", "count", "alloc_space", "bytes",
					      "inuse_objects", "count", "inuse_space", "bytes",
					      "peak_space",    "bytes", NULL };
	static const char *const defaults[] = {
		[METRIC_CPU] = "cpu",	       [METRIC_WAIT] = "delay",
		[METRIC_DEVICE] = "device",    [METRIC_ALLOC] = "alloc_space",
		[METRIC_LIVE] = "inuse_space", [METRIC_PEAK] = "peak_space"
	};
	const char *const *names = options->metric == METRIC_CPU      ? cpu
				   : options->metric == METRIC_WAIT   ? waits
				   : options->metric == METRIC_DEVICE ? device
								      : memory;
	scoped(notes) note_vec notes = notes_of(pprof->profile);
	Pp__ValueType type = PP__VALUE_TYPE__INIT;
	Pp__Profile header = PP__PROFILE__INIT;
	scoped(vec) vec(int64_t) comments = {};

	for (const char *const *name = names; *name; name += 2) {
		type.type = text_of(pprof, name[0]);
		type.unit = text_of(pprof, name[1]);
		WRITE_ONE(pprof, sample_type, &type);
	}
	vec_push(&comments, text_of(pprof, options->title ?: profile_title(pprof->profile)));
	vec_for_each(note, &notes) {
		scoped(memory) char *line = concat(note->topic, ": ", note->text, NULL);

		vec_push(&comments, text_of(pprof, line));
	}
	if (names == memory)
		type.type = text_of(pprof, "space");
	if (names == waits) {
		type.type = text_of(pprof, waits[0]);
		type.unit = text_of(pprof, waits[1]);
	}
	header.period_type = &type;
	header.has_time_nanos = header.has_duration_nanos = header.has_default_sample_type =
		header.has_period = true;
	header.period = 1;
	header.time_nanos = (int64_t)pprof->profile->start_unix_ns;
	header.duration_nanos = (int64_t)pprof->profile->duration_ns;
	header.default_sample_type = text_of(pprof, defaults[options->metric]);
	header.n_comment = comments.count;
	header.comment = comments.items;
	write_piece(pprof, &header);
}

static void write_gzipped(FILE *out, const byte_vec *bytes)
{
	z_stream stream = { bytes->items, bytes->count };
	scoped(vec) byte_vec zipped = {};

	deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
		     MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
	stream.avail_out = deflateBound(&stream, bytes->count);
	stream.next_out = vec_reserve(&zipped, stream.avail_out);
	deflate(&stream, Z_FINISH);
	fwrite(zipped.items, 1, stream.total_out, out);
	deflateEnd(&stream);
}

static int write_pprof(FILE *out, const struct document *document,
		       const struct report_options *options, struct error *err)
{
	const struct profile *profile = document->profile;
	struct pprof pprof = { profile };
	int result = metric_check(document, options, err);

	if (result)
		return result;
	dictionary_init(&pprof.strings);
	write_header(&pprof, options);
	write_samples(&pprof, options);
	vec_for_each(text, &pprof.strings.strings)
		WRITE_ONE(&pprof, strings, (char *)*text);
	write_gzipped(out, &pprof.packed);
	dictionary_cleanup(&pprof.strings);
	table_clear(&pprof.mappings);
	table_clear(&pprof.functions);
	table_clear(&pprof.locations);
	vec_free(&pprof.packed);
	return 0;
}

const struct report_format pprof_format = { .name = "pprof",
					    .extension = ".pb.gz",
					    .is_binary = true,
					    .write = write_pprof,
					    .shows_only_stacks = true };
