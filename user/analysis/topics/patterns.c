/* How memory is used: growth, spikes and churn, large blocks, fragmentation and collections. */
#include "analysis/topics/describe.h"

/* Below these, a summary leaves it out. */
#define NOTABLE_FRAGMENTATION 0.25
#define NOTABLE_UNTOUCHED_BYTES (8 << 20)

static void put_lifetimes(struct field *list, const struct pool_site *site)
{
	uint64_t limit_ns = NS_PER_US;

	for (int i = 0; i < LIFETIME_BUCKETS; i++, limit_ns *= 10) {
		struct field *row = put_row(list);

		put_ns(row, "under_ns", IF_KNOWN(i < LIFETIME_BUCKETS - 1, limit_ns));
		put_count(row, "allocations", site->lifetimes[i]);
	}
}

static void fill_pattern(struct field *row, const void *item)
{
	const struct pattern *pattern = item;
	const struct pool_site *site = pattern->site;
	bool is_large = pattern->kind == PATTERN_LARGE_ALLOCATION;

	put_text(row, "type", pattern_name(pattern->kind));
	put_text(row, "pool", pool_name(pattern->pool));
	put_status(row, "status",
		   status_of(row, pattern->pool == POOL_RESIDENT && !site
					  ? SOURCE_RESIDENT
					  : pool_source(pattern->pool)));
	put_bytes(row, "bytes", pattern->bytes);
	put_ns(row, "duration_ns", IF_KNOWN(!is_large, pattern->duration_ns));
	put_stack(row, IF_KNOWN(site, site->stack));
	put_label(row, "site", label_site, site ? site->stack : 0);
	if (pattern->kind == PATTERN_STEADY_GROWTH) {
		put_pid(row, pattern->process);
		put_bytes(row, "bytes_per_s", pattern->bytes_per_s);
		row->sentence =
			"Steady growth ({pool}): {bytes_per_s}/s over the last {duration_ns}";
	} else if (pattern->kind == PATTERN_SPIKE || !site) {
		put_ns(row, "time_ns", pattern->time_ns);
		put_bytes(row, "base_bytes", pattern->base_bytes);
		row->sentence = "Spike ({pool}): {bytes} more at {time_ns}[, from {site}]";
	} else if (pattern->kind == PATTERN_CHURN) {
		put_count(row, "allocations", site->part.figures.allocations);
		put_count(row, "allocations_per_s", pattern->allocations_per_s);
		put_bytes(row, "bytes_per_s", pattern->bytes_per_s);
		put_ns(row, "mean_lifetime_ns", pool_site_mean_lifetime_ns(site));
		put_lifetimes(put_list(row, "lifetimes"), site);
		row->sentence =
			"Churn ({pool}): {allocations_per_s} brief blocks a second[, from {site}]";
	} else {
		put_count(row, "allocations", site->large_allocations);
	}
	demote_if(row, FOR_PEOPLE, is_large || (row->index && pattern[-1].kind == pattern->kind));
}

/* The names of the evidence that a figure can rest on, and that this block has. */
static void put_evidence(struct field *group, const char *key, uint64_t evidence)
{
	static const char *const names[] = { "page_residency", "page_faults", "cpu_samples",
					     "pmu_samples",    "operators",   "io" };
	struct field *list = put_list(group, key);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (evidence >> i & 1)
			put_text(list, NULL, names[i]);
	}
}

static void put_accesses(struct field *row, const struct record *record, bool is_untouched)
{
	const typeof(record->usage) *usage = &record->usage;
	const struct profile *profile = profile_of(row);
	bool has_bytes = usage->evidence & (EVIDENCE_OPERATORS | EVIDENCE_IO);
	/* That no sample hit a block says little, unless none of its pages was ever there. */
	double accesses = usage->accesses || is_untouched ? (double)usage->accesses : NAN;
	double seconds = RATIO(MAX(usage->age_ns, 1), NS_PER_S);
	double bytes_per_s = ((double)usage->read_bytes + (double)usage->written_bytes) / seconds;
	struct field *cache;

	put_count(row, "access_count", accesses);
	put_real(row, "access_frequency_hz", accesses / seconds);
	put_ns(row, "last_accessed_ns",
	       IF_KNOWN(usage->accesses, record->time_ns - MIN(usage->idle_ns, record->time_ns)));
	put_share(row, "heat", RATIO(usage->cpu_ns, profile->cpu.sampled_ns));
	put_bytes(row, "bytes_read", IF_KNOWN(has_bytes, usage->read_bytes));
	put_bytes(row, "bytes_written", IF_KNOWN(has_bytes, usage->written_bytes));
	put_bytes(row, "bandwidth_bytes_per_s", IF_KNOWN(has_bytes, bytes_per_s));
	put_share(row, "bandwidth_utilization",
		  IF_KNOWN(has_bytes,
			   bytes_per_s / 1e9 / profile_host_figure(profile, "peak_gb_per_s")));
	cache = put_group(row, "cache");
	cache->is_null = !usage->loads;
	put_count(cache, "sampled_loads", usage->loads);
	put_count(cache, "l1_misses", usage->l1_misses);
	put_count(cache, "last_level_misses", usage->last_level_misses);
	put_count(cache, "tlb_misses", usage->tlb_misses);
}

static void fill_usage(struct field *row, const void *item)
{
	const struct record *record = item;
	const typeof(record->usage) *usage = &record->usage;
	uint64_t of_touch = usage->evidence & (EVIDENCE_RESIDENCY | EVIDENCE_FAULTS),
		 untouched_bytes = usage_untouched_bytes(record);
	struct field *evidence;

	row->status = STATUS_ESTIMATED;
	put_pid(row, record->process);
	put_bytes(row, "size_bytes", usage->size_bytes);
	put_ns(row, "allocated_ns", record->time_ns - MIN(usage->age_ns, record->time_ns));
	put_ns(row, "lifetime_ns", usage->age_ns);
	put_bytes(row, "touched_bytes", IF_KNOWN(of_touch, usage->touched_bytes));
	for_views(put_bytes(row, "untouched_bytes",
			    IF_KNOWN(untouched_bytes >= NOTABLE_UNTOUCHED_BYTES, untouched_bytes)));
	put_accesses(row, record, of_touch && !usage->touched_bytes);
	evidence = put_group(row, "evidence");
	put_evidence(evidence, "touched_bytes", of_touch);
	put_evidence(evidence, "access_count", usage->evidence & ~EVIDENCE_RESIDENCY);
	put_evidence(evidence, "heat", usage->evidence & EVIDENCE_CPU_SAMPLES);
	put_evidence(evidence, "bytes", usage->evidence & (EVIDENCE_OPERATORS | EVIDENCE_IO));
	put_evidence(evidence, "cache", usage->evidence & EVIDENCE_PMU);
	put_stack(row, usage->stack);
	put_label(row, "site", label_site, usage->stack);
}

static const char *fragmentation_reason(const struct footprints *footprints)
{
	if (footprints_fragmentation_status(footprints) == STATUS_PARTIAL)
		return "the process worked on after the last whole survey of its heap";
	if (footprints->fragmented)
		return isnan(footprints_fragmentation(footprints))
			       ? "the allocator held less than 4 MiB"
			       : NULL;
	if (!footprints->rows.count)
		return "no process lived until its memory was looked at";
	return "the heap could not be surveyed from outside; launch the program with --heap exact";
}

static void put_fragmentation(struct field *group, const struct footprints *footprints)
{
	const struct record *record =
		footprints->fragmented ? &footprints->fragmented->surveyed : &(struct record){};
	double ratio = footprints_fragmentation(footprints);
	enum heap_survey survey = record->layout.survey;
	const char *method = survey == SURVEY_BLOCKS ? "traced_blocks" : "glibc_chunks";

	put_status(group, "status", footprints_fragmentation_status(footprints));
	put_text(group, "reason", fragmentation_reason(footprints));
	put_share(group, "ratio", ratio);
	put_share(group, "efficiency", 1 - ratio);
	put_text(group, "method", survey ? method : NULL);
	put_pid(group, record->process);
	put_ns(group, "time_ns", IF_KNOWN(survey, record->time_ns));
	put_bytes(group, "allocator_resident_bytes", IF_KNOWN(survey, layout_heap_bytes(record)));
	put_bytes(group, "live_bytes", IF_KNOWN(survey, record->layout.heap_live_bytes));
	put_bytes(group, "free_bytes", IF_KNOWN(survey, record->layout.heap_free_bytes));
	demote_if(group, FOR_PEOPLE, ratio < NOTABLE_FRAGMENTATION);
}

static void put_collections(struct field *group, const struct collections *collections)
{
	put_count(group, "collections", collections->count);
	put_ns(group, "pause_ns", collections->pause_ns);
	put_ns(group, "max_pause_ns", IF_KNOWN(collections->count, collections->max_pause_ns));
}

static void put_gc(struct field *gc, const struct profile *profile)
{
	struct field *generations;

	put_collections(gc, &profile->memory.collections);
	put_share(gc, "time_share", profile_gc_share(profile));
	generations = put_list(gc, "generations");
	for (int i = 0; i < GC_GENERATIONS; i++) {
		struct field *row = put_row(generations);

		put_id(row, "generation", i);
		put_collections(row, &profile->memory.generations[i]);
	}
}

/* It adds to the groups that the topic of memory has put. */
static void describe(struct field *root, const struct profile *profile)
{
	struct field *memory = field_find(root, "memory"), *gc;

	for (int i = 0; i < POOL_KINDS; i++) {
		const struct pool_summary *summary = &profile->memory.summaries[i];
		struct field *pool = field_find(memory, pool_name(i));

		if (i == POOL_RESIDENT || pool->is_null)
			continue;
		put_count(pool, "large_allocations",
			  IF_KNOWN(i < TRACED_POOLS, summary->large_blocks));
		put_table(pool, "usage", fill_usage, &summary->usage);
	}
	put_fragmentation(put_group(memory, "fragmentation"), &profile->memory.footprints);
	gc = put_measured(memory, "gc", SOURCE_GC);
	if (gc)
		put_gc(gc, profile);
	put_table(memory, "patterns", fill_pattern, &profile->memory.patterns);
}

const struct topic patterns_topic = {
	.views = VIEWS(
		{ .rows = "memory.patterns.*",
		  .summary_rows = 3,
		  .sentence = "Large allocation ({pool}): {bytes}[, from {site}]" },
		{ .rows = "memory.heap.usage.*",
		  .summary_rows = 1,
		  .sentence = "Never touched: {untouched_bytes} of a block of {size_bytes}"
			      "[, from {site}]" },
		{ .rows = "memory.fragmentation",
		  .summary_rows = 1,
		  .sentence =
			  "Fragmentation: {ratio} of the allocator's {allocator_resident_bytes} "
			  "was free at {time_ns}" },
		{ .rows = "memory.gc",
		  .summary_rows = 1,
		  .sentence = "Garbage collection: {collections} pause{/s}, {pause_ns} in all, "
			      "{time_share} of the time; the longest {max_pause_ns}" }),
	.describe = describe,
};
