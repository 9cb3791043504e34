/* The JSON report's `memory`. */
#include <math.h>

#include "report/json_document.h"

static cJSON *point_of(uint64_t time_ns, uint64_t bytes)
{
	return JSON_OBJECT({ "time_ns", json_count(time_ns) },
			   { "bytes", json_count_if(bytes != SERIES_GAP, bytes) });
}

static cJSON *timeline_of(const struct series *series)
{
	cJSON *points = cJSON_CreateArray();

	vec_for_each(point, &series->points) {
		if (point->value != SERIES_GAP || point != vec_last(&series->points))
			cJSON_AddItemToArray(points, point_of(point->time_ns, point->value));
	}
	return points;
}

static cJSON *with_figures(cJSON *row, const struct pool_figures *figures)
{
	return JSON_EXTEND(row, { "allocations", json_count(figures->allocations) },
			   { "allocated_bytes", json_count(figures->allocated_bytes) },
			   { "live_allocations", json_count(figures->live_allocations) },
			   { "live_bytes", json_count(figures->live_bytes) },
			   { "peak_bytes", json_count(figures->peak_bytes) });
}

static cJSON *error_of(double variance)
{
	return json_real(round(sqrt(variance)));
}

static void write_sizes(struct document *document, const struct pool *pool)
{
	json_open_array(&document->stream, "by_size");
	for (int i = 0; i < SIZE_BUCKETS; i++)
		json_put(&document->stream, NULL,
			 with_figures(
				 JSON_OBJECT(
					 { "min_bytes",
					   json_count(i ? size_bucket_limits[i - 1] + 1 : 0) },
					 { "max_bytes", i < SIZE_BUCKETS - 1
								? json_count(size_bucket_limits[i])
								: cJSON_CreateNull() }),
				 &pool->by_size[i].figures));
	json_close(&document->stream);
}

/* A point for each line of the grid at which it changed, or was not measured. */
static cJSON *type_timeline_of(const struct pool *pool, const uint64_t *levels)
{
	uint64_t step_ns = pool_grid_step_ns(pool), shown = 0;
	cJSON *points = cJSON_CreateArray();

	for (uint64_t line = 0; line * step_ns <= pool->level.time_ns; line++) {
		uint64_t bytes =
			series_is_gap_at(&pool->level, line * step_ns) ? SERIES_GAP : levels[line];

		if (!line || bytes != shown)
			cJSON_AddItemToArray(points, point_of(line * step_ns, shown = bytes));
	}
	return points;
}

static void write_groups(struct document *document, const struct pool *pool,
			 const struct pool_summary *summary)
{
	const struct frame *frames = document->profile->dictionary.frames.items;

	WRITE_ROWS(document, "by_type", group, &summary->by_type,
		   JSON_EXTEND(with_figures(JSON_OBJECT({ "type",
							  json_text(memory_type_name(group->key)) },
							{ "inferred", cJSON_CreateTrue() }),
					    &group->figures),
			       { "max_bytes", json_count(summary->type_most_bytes[group->key]) },
			       { "timeline",
				 type_timeline_of(pool, summary->type_levels[group->key]) }));
	WRITE_ROWS(document, "by_python_line", group, &summary->by_line,
		   with_figures(frame_of(document, &frames[group->key]), &group->figures));
	if (pool->kind == POOL_CUSTOM)
		WRITE_ROWS(document, "by_name", group, &summary->by_name,
			   with_figures(JSON_OBJECT({ "name", string(document, group->key) }),
					&group->figures));
	WRITE_ROWS(document, "by_operator", group, &summary->by_operator,
		   with_figures(JSON_OBJECT({ "name", string(document, group->key) }),
				&group->figures));
}

static cJSON *mean_lifetime_of(const struct pool_site *site)
{
	uint64_t freed = 0;

	for (int i = 0; i < LIFETIME_BUCKETS; i++)
		freed += site->lifetimes[i];
	return json_real(round(site->lifetimes_ns / (double)freed));
}

static cJSON *site_of(const struct document *document, const struct pool_site *site)
{
	return JSON_EXTEND(with_figures(cJSON_CreateObject(), &site->part.figures),
			   { "allocated_bytes_error", error_of(site->variance) },
			   { "type", json_text(memory_type_name(site->type)) },
			   { "mean_lifetime_ns", mean_lifetime_of(site) },
			   { "stack", stack_of(document, site->stack) });
}

static cJSON *leak_of(const struct leak *leak)
{
	return JSON_OBJECT(
		{ "kind", json_text(leak_kind_name(leak->kind)) },
		{ "type", json_text(memory_type_name(leak->type)) },
		{ "allocations", json_count(leak->allocations) },
		{ "bytes", json_count(leak->bytes) }, { "age_ns", json_count(leak->age_ns) },
		{ "bytes_per_s",
		  json_real(leak->kind == LEAK_GROWING ? round(leak->bytes_per_s) : NAN) });
}

static void write_leaks(struct document *document, const struct leaks *leaks)
{
	WRITE_ROWS(document, "leaks", leak, &leaks->rows,
		   JSON_EXTEND(leak_of(leak), { "stack", stack_of(document, leak->stack) }));
	WRITE_ROWS(document, "leaks_by_type", leak, &leaks->by_type,
		   JSON_EXTEND(leak_of(leak), { "sites", json_count(leak->sites) }));
	WRITE_ROWS(document, "leaks_by_line", leak, &leaks->by_line,
		   JSON_EXTEND(leak_of(leak), { "sites", json_count(leak->sites) },
			       { "stack", stack_of(document, leak->stack) }));
	json_put(&document->stream, "suppressed_leaks",
		 JSON_OBJECT({ "allocations", json_count(leaks->suppressed_allocations) },
			     { "bytes", json_count(leaks->suppressed_bytes) }));
}

/* The names of the evidence that a figure can rest on, and that this block has. */
static cJSON *evidence_of(uint64_t evidence)
{
	static const char *const names[] = { "page_residency", "page_faults", "cpu_samples",
					     "pmu_samples", "operators" };
	cJSON *list = cJSON_CreateArray();

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (evidence >> i & 1)
			cJSON_AddItemToArray(list, json_text(names[i]));
	}
	return list;
}

static cJSON *cache_of(const struct record *record)
{
	if (!record->usage.loads)
		return cJSON_CreateNull();
	return JSON_OBJECT({ "sampled_loads", json_count(record->usage.loads) },
			   { "l1_misses", json_count(record->usage.l1_misses) },
			   { "last_level_misses", json_count(record->usage.last_level_misses) },
			   { "tlb_misses", json_count(record->usage.tlb_misses) });
}

static cJSON *usage_of(const struct document *document, const struct record *record)
{
	const typeof(record->usage) *usage = &record->usage;
	uint64_t of_touch = usage->evidence & (EVIDENCE_RESIDENCY | EVIDENCE_FAULTS),
		 of_access = usage->evidence & ~EVIDENCE_RESIDENCY;
	bool has_bytes = usage->evidence & EVIDENCE_OPERATORS;
	/* That no sample hit a block says little, unless none of its pages was ever there. */
	bool has_count = usage->accesses || (of_touch && !usage->touched_bytes);
	double seconds = (double)MAX(usage->age_ns, 1) / NS_PER_S;

	return JSON_OBJECT(
		{ "pid", pid_of(document, record->process) },
		{ "size_bytes", json_count(usage->size_bytes) },
		{ "allocated_ns",
		  json_count(record->time_ns - MIN(usage->age_ns, record->time_ns)) },
		{ "lifetime_ns", json_count(usage->age_ns) },
		{ "touched_bytes", json_count_if(of_touch, usage->touched_bytes) },
		{ "access_count", json_count_if(has_count, usage->accesses) },
		{ "access_frequency_hz",
		  json_real(has_count ? (double)usage->accesses / seconds : NAN) },
		{ "last_accessed_ns",
		  json_count_if(usage->accesses,
				record->time_ns - MIN(usage->idle_ns, record->time_ns)) },
		{ "heat",
		  json_real((double)usage->cpu_ns / (double)document->profile->cpu.sampled_ns) },
		{ "bytes_read", json_count_if(has_bytes, usage->read_bytes) },
		{ "bytes_written", json_count_if(has_bytes, usage->written_bytes) },
		{ "bandwidth_bytes_per_s",
		  json_real(has_bytes ? round(((double)usage->read_bytes +
					       (double)usage->written_bytes) /
					      seconds)
				      : NAN) },
		{ "bandwidth_utilization",
		  json_real(has_bytes ? ((double)usage->read_bytes + (double)usage->written_bytes) /
						seconds / 1e9 /
						profile_host_figure(document->profile,
								    "peak_gb_per_s")
				      : NAN) },
		{ "cache", cache_of(record) },
		{ "evidence",
		  JSON_OBJECT({ "touched_bytes", evidence_of(of_touch) },
			      { "access_count", evidence_of(of_access) },
			      { "heat", evidence_of(usage->evidence & EVIDENCE_CPU_SAMPLES) },
			      { "bytes", evidence_of(usage->evidence & EVIDENCE_OPERATORS) },
			      { "cache", evidence_of(usage->evidence & EVIDENCE_PMU) }) },
		{ "stack", stack_of(document, usage->stack) });
}

static void write_totals(struct json_stream *stream, const struct pool *pool)
{
	const struct pool_figures *totals = &pool->totals;

	json_put(stream, "allocations", json_count(totals->allocations));
	json_put(stream, "deallocations", json_count(totals->deallocations));
	json_put(stream, "net_allocations",
		 json_real((double)totals->allocations - (double)totals->deallocations));
	json_put(stream, "allocated_bytes", json_count(totals->allocated_bytes));
	json_put(stream, "allocated_bytes_error", error_of(pool->variance));
	json_put(stream, "freed_bytes", json_count(totals->freed_bytes));
}

static void write_holders(struct document *document, enum pool_kind kind)
{
	const struct memory *memory = &document->profile->memory;

	write_groups(document, &memory->pools[kind], &memory->summaries[kind]);
	write_leaks(document, &memory->summaries[kind].leaks);
	WRITE_ROWS(document, "sites", site, &memory->pools[kind].sites, site_of(document, *site));
}

static void write_pool(struct document *document, enum pool_kind kind)
{
	const struct pool_summary *summary = &document->profile->memory.summaries[kind];
	const struct pool *pool = &document->profile->memory.pools[kind];
	struct json_stream *stream = &document->stream;

	if (!has_section(document, pool_name(kind), pool_source(kind)))
		return;
	json_open_object(stream, pool_name(kind));
	json_put(stream, "status", status_of(document, pool_source(kind)));
	json_put(stream, "measured_ns", json_count(pool->level.measured_ns));
	WRITE_ROWS(document, "epochs", epoch, &pool->epochs,
		   JSON_OBJECT({ "pid", pid_of(document, epoch->process) },
			       { "start_ns", json_count(epoch->start_ns) },
			       { "end_ns", json_count(epoch->end_ns) }));
	write_totals(stream, pool);
	json_put(stream, "unmatched_deallocations", json_count(pool->unmatched_frees));
	json_put(stream, "live_bytes", json_count(pool->totals.live_bytes));
	json_put(stream, "peak_bytes", json_count(pool->totals.peak_bytes));
	json_put(stream, "peak_time_ns", json_count(pool->peak_ns));
	json_put(stream, "average_bytes", json_count(pool->level.average));
	json_put(stream, "timeline", timeline_of(&pool->level));
	write_sizes(document, pool);
	write_holders(document, kind);
	json_put(stream, "large_allocations",
		 json_count_if(kind < TRACED_POOLS, summary->large_blocks));
	WRITE_ROWS(document, "usage", record, &summary->usage, usage_of(document, record));
	json_close(stream);
}

static cJSON *breakdown_of(const struct document *document, const struct record *record)
{
	const typeof(record->layout) *layout = &record->layout;

	return JSON_OBJECT(
		{ "pid", pid_of(document, record->process) },
		{ "time_ns", json_count(record->time_ns) },
		{ "resident_bytes", json_count(layout_resident_bytes(record)) },
		{ "heap_live_bytes", json_count_if(layout->survey, layout->heap_live_bytes) },
		{ "heap_free_bytes", json_count_if(layout->survey, layout->heap_free_bytes) },
		{ "other_anonymous_bytes", json_count(layout_other_bytes(record)) },
		{ "file_backed_bytes", json_count(layout->file_bytes) },
		{ "shared_bytes", json_count(layout->shared_bytes) },
		{ "stack_bytes", json_count(layout->stack_bytes) },
		{ "reserved_bytes", json_count(layout->reserved_bytes) },
		{ "mapped_file_bytes", json_count(layout->mapped_file_bytes) },
		{ "swapped_bytes", json_count(layout->swapped_bytes) });
}

static void write_resident(struct document *document)
{
	const struct memory *memory = &document->profile->memory;
	const struct tasks *tasks = &document->profile->tasks;
	struct json_stream *stream = &document->stream;

	json_open_object(stream, "resident");
	json_put(stream, "status", status_of(document, SOURCE_RESIDENT));
	json_put(stream, "live_bytes",
		 json_count_if(tasks->resident.peak, tasks->last_resident_bytes));
	json_put(stream, "peak_bytes",
		 json_count_if(tasks->peak_resident_bytes, tasks->peak_resident_bytes));
	json_put(stream, "average_bytes",
		 json_count_if(tasks->resident.peak, tasks->resident.average));
	json_put(stream, "timeline", timeline_of(&tasks->resident));
	if (has_section(document, "breakdown", SOURCE_LAYOUT))
		WRITE_ROWS(document, "breakdown", row, &memory->footprints.rows,
			   breakdown_of(document, &(*row)->fullest));
	if (has_section(document, "sites", SOURCE_PAGES)) {
		json_put(stream, "attribution", json_text("first_touch"));
		json_put(stream, "attributed_peak_bytes",
			 json_count(memory->pools[POOL_RESIDENT].totals.peak_bytes));
		write_totals(stream, &memory->pools[POOL_RESIDENT]);
		write_holders(document, POOL_RESIDENT);
	} else {
		json_put(stream, "leaks", cJSON_CreateNull());
	}
	json_put(stream, "by_size", cJSON_CreateNull());
	json_close(stream);
}

static cJSON *fragmentation_of(const struct document *document)
{
	const struct footprints *footprints = &document->profile->memory.footprints;
	const struct record *record =
		footprints->fragmented ? &footprints->fragmented->surveyed : &(struct record){};
	double ratio = footprints_fragmentation(footprints);
	enum heap_survey survey = record->layout.survey;

	return JSON_OBJECT(
		{ "status", json_text(status_name(footprints_fragmentation_status(footprints))) },
		{ "reason", json_text(profile_fragmentation_excuse(document->profile)) },
		{ "ratio", json_real(ratio) }, { "efficiency", json_real(1 - ratio) },
		{ "method", json_text(survey == SURVEY_BLOCKS ? "traced_blocks"
				      : survey		      ? "glibc_chunks"
							      : "") },
		{ "pid", pid_of(document, record->process) },
		{ "time_ns", json_count_if(survey, record->time_ns) },
		{ "allocator_resident_bytes", json_count_if(survey, layout_heap_bytes(record)) },
		{ "live_bytes", json_count_if(survey, record->layout.heap_live_bytes) },
		{ "free_bytes", json_count_if(survey, record->layout.heap_free_bytes) });
}

static cJSON *with_collections(cJSON *row, const struct collections *collections)
{
	return JSON_EXTEND(
		row, { "collections", json_count(collections->count) },
		{ "pause_ns", json_count(collections->pause_ns) },
		{ "max_pause_ns", json_count_if(collections->count, collections->max_pause_ns) });
}

static cJSON *gc_of(const struct document *document)
{
	const struct memory *memory = &document->profile->memory;
	cJSON *generations = cJSON_CreateArray();

	for (int i = 0; i < GC_GENERATIONS; i++)
		cJSON_AddItemToArray(generations,
				     with_collections(JSON_OBJECT({ "generation", json_count(i) }),
						      &memory->generations[i]));
	return JSON_EXTEND(
		with_collections(JSON_OBJECT({ "status", status_of(document, SOURCE_GC) }),
				 &memory->collections),
		{ "time_share", json_real(profile_gc_share(document->profile)) },
		{ "generations", generations });
}

static cJSON *lifetimes_of(const struct pool_site *site)
{
	cJSON *buckets = cJSON_CreateArray();
	uint64_t limit_ns = NS_PER_US;

	for (int i = 0; i < LIFETIME_BUCKETS; i++, limit_ns *= 10)
		cJSON_AddItemToArray(
			buckets, JSON_OBJECT({ "under_ns",
					       json_count_if(i < LIFETIME_BUCKETS - 1, limit_ns) },
					     { "allocations", json_count(site->lifetimes[i]) }));
	return buckets;
}

static cJSON *pattern_of(const struct document *document, const struct pattern *pattern)
{
	cJSON *row = JSON_OBJECT({ "type", json_text(pattern_name(pattern->kind)) },
				 { "pool", json_text(pool_name(pattern->pool)) },
				 { "bytes", json_count(pattern->bytes) });

	if (pattern->kind == PATTERN_STEADY_GROWTH)
		JSON_EXTEND(row, { "pid", pid_of(document, pattern->process) },
			    { "bytes_per_s", json_real(round(pattern->bytes_per_s)) });
	else if (pattern->kind == PATTERN_SPIKE)
		JSON_EXTEND(row, { "time_ns", json_count(pattern->time_ns) },
			    { "base_bytes", json_count(pattern->base_bytes) });
	else if (pattern->kind == PATTERN_CHURN)
		JSON_EXTEND(row,
			    { "allocations", json_count(pattern->site->part.figures.allocations) },
			    { "allocations_per_s", json_real(round(pattern->allocations_per_s)) },
			    { "bytes_per_s", json_real(round(pattern->bytes_per_s)) },
			    { "mean_lifetime_ns", mean_lifetime_of(pattern->site) },
			    { "lifetimes", lifetimes_of(pattern->site) });
	else
		JSON_EXTEND(row, { "allocations", json_count(pattern->site->large_allocations) });
	return JSON_EXTEND(row,
			   { "duration_ns", json_count_if(pattern->kind != PATTERN_LARGE_ALLOCATION,
							  pattern->duration_ns) },
			   { "stack", pattern->site ? stack_of(document, pattern->site->stack)
						    : cJSON_CreateNull() });
}

void json_write_memory(struct document *document)
{
	struct json_stream *stream = &document->stream;

	json_open_object(stream, "memory");
	write_resident(document);
	for (int i = 0; i < POOL_KINDS; i++) {
		if (i != POOL_RESIDENT)
			write_pool(document, i);
	}
	json_put(stream, "fragmentation", fragmentation_of(document));
	if (has_section(document, "gc", SOURCE_GC))
		json_put(stream, "gc", gc_of(document));
	WRITE_ROWS(document, "patterns", pattern, &document->profile->memory.patterns,
		   pattern_of(document, pattern));
	json_close(stream);
}
