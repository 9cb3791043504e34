/* The pools of memory: their levels, and the sites, lines and operators that hold them. */
#include "analysis/stacks/places.h"
#include "analysis/topics/describe.h"

#define NOTABLE_TYPE_BYTES 1024
#define NOTABLE_UNTRACED_BYTES (16 << 20)

static void put_point(struct field *timeline, uint64_t time_ns, uint64_t bytes)
{
	struct field *row = put_row(timeline);

	put_ns(row, "time_ns", time_ns);
	put_bytes(row, "bytes", IF_KNOWN(bytes != SERIES_GAP, bytes));
}

static void put_timeline(struct field *group, const struct series *series)
{
	struct field *timeline = put_list(group, "timeline");

	vec_for_each(point, &series->points) {
		if (point->value != SERIES_GAP || point != vec_last(&series->points))
			put_point(timeline, point->time_ns, point->value);
	}
}

static void put_figures(struct field *row, const struct pool_figures *figures)
{
	put_count(row, "allocations", figures->allocations);
	put_bytes(row, "allocated_bytes", figures->allocated_bytes);
	put_count(row, "live_allocations", figures->live_allocations);
	put_bytes(row, "live_bytes", figures->live_bytes);
	put_bytes(row, "peak_bytes", figures->peak_bytes);
}

static void put_sizes(struct field *list, const struct pool *pool)
{
	for (int i = 0; i < SIZE_BUCKETS; i++) {
		struct field *row = put_row(list);

		put_bytes(row, "min_bytes", i ? size_bucket_limits[i - 1] + 1 : 0);
		put_bytes(row, "max_bytes", IF_KNOWN(i < SIZE_BUCKETS - 1, size_bucket_limits[i]));
		put_figures(row, &pool->by_size[i].figures);
	}
}

/* Here and below, a row's context is its pool. */
static void fill_type(struct field *row, const void *item)
{
	const struct pool_group *type = item;
	const struct pool *pool = row->context;
	const struct pool_summary *summary = &profile_of(row)->memory.summaries[pool->kind];
	uint64_t step_ns = pool_grid_step_ns(pool), shown = 0;
	struct field *timeline;

	put_text(row, "type", memory_type_name(type->key));
	put_flag(row, "inferred", true);
	put_figures(row, &type->figures);
	put_bytes(row, "max_bytes", summary->type_most_bytes[type->key]);
	demote_if(row, FOR_PEOPLE, summary->type_most_bytes[type->key] <= NOTABLE_TYPE_BYTES);
	timeline = put_list(row, "timeline");
	for (uint64_t line = 0; line < POOL_GRID_LINES && line * step_ns <= pool->level.time_ns;
	     line++) {
		uint64_t bytes = series_is_gap_at(&pool->level, line * step_ns)
					 ? SERIES_GAP
					 : summary->type_levels[type->key][line];

		if (!line || bytes != shown)
			put_point(timeline, line * step_ns, bytes);
		shown = bytes;
	}
}

static void fill_line(struct field *row, const void *item)
{
	const struct pool_group *line = item;

	put_frame_members(row, &profile_of(row)->dictionary.frames.items[line->key]);
	put_figures(row, &line->figures);
}

static void fill_named(struct field *row, const void *item)
{
	const struct pool_group *named = item;

	put_string(row, "name", named->key);
	put_figures(row, &named->figures);
}

/* A diff matches sites by function, as lines move between versions. */
static char *label_function(const struct profile *profile, uint32_t stack)
{
	uint32_t function = place_block_name(&profile->dictionary, stack)
				    ?: profile->dictionary.frames
					       .items[place_frame(&profile->dictionary, stack)]
					       .function;

	return xstrdup(function ? profile_string(profile, function) : FRAME_UNKNOWN);
}

/* First touches say less than a traced pool, and a pool that was cut short says less than they. */
static bool is_best_account(const struct profile *profile, const struct pool *pool)
{
	const struct pool *heap = &profile->memory.pools[POOL_HEAP];

	if (pool->kind == POOL_RESIDENT)
		return !profile_has_pool(profile, POOL_TENSOR) &&
		       (!profile_has_pool(profile, POOL_HEAP) || heap->was_stopped);
	return pool != heap || !heap->was_stopped;
}

static void fill_site(struct field *row, const void *item)
{
	const struct pool_site *site = item;
	const struct pool_figures *figures = &site->part.figures;
	const struct pool *pool = row->context;

	put_figures(row, figures);
	put_bytes(row, "allocated_bytes_error", sqrt(site->variance));
	put_text(row, "type", memory_type_name(site->type));
	put_ns(row, "mean_lifetime_ns", pool_site_mean_lifetime_ns(site));
	put_stack(row, site->stack);
	put_label(row, "site", label_site, site->stack);
	put_label(row, "function", label_function, site->stack);
	demote_if(row, FOR_PEOPLE, !is_best_account(profile_of(row), pool));
}

static void put_leak(struct field *row, const struct leak *leak)
{
	put_text(row, "kind", leak_kind_name(leak->kind));
	put_text(row, "type", memory_type_name(leak->type));
	put_count(row, "allocations", leak->allocations);
	put_bytes(row, "bytes", leak->bytes);
	put_ns(row, "age_ns", leak->age_ns);
	put_bytes(row, "bytes_per_s", IF_KNOWN(leak->kind == LEAK_GROWING, leak->bytes_per_s));
}

static void fill_leak(struct field *row, const void *item)
{
	put_leak(row, item);
	put_stack(row, ((const struct leak *)item)->stack);
}

static void fill_leaking_type(struct field *row, const void *item)
{
	put_leak(row, item);
	put_count(row, "sites", ((const struct leak *)item)->sites);
}

static void fill_leaking_line(struct field *row, const void *item)
{
	const struct leak *leak = item;

	fill_leaking_type(row, leak);
	put_stack(row, leak->stack);
	put_label(row, "site", label_top, leak->stack);
	if (leak->kind == LEAK_UNFREED)
		row->sentence = "Unfreed at exit ({pool}): {bytes} in {allocations} block{/s}, "
				"{made_by} {site}";
	demote_if(row, FOR_PEOPLE, leak->kind == LEAK_UNFREED && row->index > 0);
}

static void put_holders(struct field *group, const struct pool *pool)
{
	const struct pool_summary *summary = &profile_of(group)->memory.summaries[pool->kind];
	const struct pool_figures *totals = &pool->totals;
	struct field *suppressed;

	group->context = pool;
	for_views(put_text(group, "made_by",
			   pool->kind == POOL_RESIDENT ? "first touched in" : "from"));
	put_count(group, "allocations", totals->allocations);
	put_count(group, "deallocations", totals->deallocations);
	put_count(group, "net_allocations",
		  (long double)totals->allocations - totals->deallocations);
	put_bytes(group, "allocated_bytes", totals->allocated_bytes);
	put_bytes(group, "allocated_bytes_error", sqrt(pool->variance));
	put_bytes(group, "freed_bytes", totals->freed_bytes);
	put_table(group, "by_type", fill_type, &summary->by_type)->sentence = "{type} {max_bytes}";
	put_table(group, "by_python_line", fill_line, &summary->by_line);
	if (pool->kind == POOL_CUSTOM)
		put_table(group, "by_name", fill_named, &summary->by_name);
	put_table(group, "by_operator", fill_named, &summary->by_operator);
	put_table(group, "leaks", fill_leak, &summary->leaks.rows);
	put_table(group, "leaks_by_type", fill_leaking_type, &summary->leaks.by_type);
	put_table(group, "leaks_by_line", fill_leaking_line, &summary->leaks.by_line);
	suppressed = put_group(group, "suppressed_leaks");
	put_count(suppressed, "allocations", summary->leaks.suppressed_allocations);
	put_bytes(suppressed, "bytes", summary->leaks.suppressed_bytes);
	put_table(group, "sites", fill_site, &pool->sites);
}

static void fill_epoch(struct field *row, const void *item)
{
	const struct pool_epoch *epoch = item;

	put_pid(row, epoch->process);
	put_ns(row, "start_ns", epoch->start_ns);
	put_ns(row, "end_ns", epoch->end_ns);
}

/* The table of pools has a row of its own, as resident memory's "allocations" are page faults. */
static void put_overview(struct field *pools, const struct field *group, uint64_t measured_ns,
			 const struct pool_figures *totals)
{
	struct field *row = put_row(pools);

	row->status = group->status;
	put_text(row, "pool", group->key);
	put_bytes(row, "peak_bytes", field_find(group, "peak_bytes")->number);
	put_bytes(row, "live_bytes", field_find(group, "live_bytes")->number);
	put_bytes(row, "allocated_bytes", IF_KNOWN(totals, totals->allocated_bytes));
	put_count(row, "allocations", IF_KNOWN(totals, totals->allocations));
	put_ns(row, "measured_ns", measured_ns);
}

/* Python's small objects, mmap and allocators that opscope does not know all bypass the heap. */
static void put_anonymous(struct field *heap, const struct pool *pool)
{
	const struct footprints *footprints = &profile_of(heap)->memory.footprints;
	uint64_t anonymous_bytes = 0;
	struct field *group;

	vec_for_each(footprint, &footprints->rows)
		anonymous_bytes =
			MAX(anonymous_bytes, (*footprint)->fullest.layout.anonymous_bytes);
	group = for_views(put_group(heap, "beside"));
	put_bytes(group, "anonymous_bytes", anonymous_bytes)->status =
		status_of(heap, SOURCE_LAYOUT);
	demote_if(group, FOR_PROGRAMS,
		  pool->was_stopped ||
			  anonymous_bytes < 2 * pool->totals.peak_bytes + NOTABLE_UNTRACED_BYTES);
}

static void put_pool(struct field *memory, struct field *pools, const struct pool *pool)
{
	struct field *group = put_measured(memory, pool_name(pool->kind), pool_source(pool->kind));

	if (!group)
		return;
	for_views(put_text(group, "pool", group->key));
	put_ns(group, "measured_ns", pool_measured_ns(pool));
	put_table(group, "epochs", fill_epoch, &pool->epochs);
	put_count(group, "unmatched_deallocations", pool->unmatched_frees);
	put_bytes(group, "live_bytes", pool->totals.live_bytes);
	put_bytes(group, "peak_bytes", pool->totals.peak_bytes);
	put_ns(group, "peak_time_ns", pool->peak_ns);
	put_bytes(group, "average_bytes",
		  IF_KNOWN(pool->level.measured_ns || !pool->was_stopped, pool->level.average));
	put_timeline(group, &pool->level);
	put_sizes(put_list(group, "by_size"), pool);
	put_holders(group, pool);
	if (pool->totals.live_bytes > pool->totals.peak_bytes)
		for_views(put_group(group, "summed"));
	if (pool->kind == POOL_HEAP)
		put_anonymous(group, pool);
	if (pool->totals.allocations)
		put_overview(pools, group, pool_measured_ns(pool), &pool->totals);
}

static void fill_breakdown(struct field *row, const void *item)
{
	const struct record *record = &((const struct footprint *)item)->fullest;
	const typeof(record->layout) *layout = &record->layout;

	put_pid(row, record->process);
	put_ns(row, "time_ns", record->time_ns);
	put_bytes(row, "resident_bytes", layout_resident_bytes(record));
	put_bytes(row, "heap_live_bytes", IF_KNOWN(layout->survey, layout->heap_live_bytes));
	put_bytes(row, "heap_free_bytes", IF_KNOWN(layout->survey, layout->heap_free_bytes));
	put_bytes(row, "other_anonymous_bytes", layout_other_bytes(record));
	put_bytes(row, "file_backed_bytes", layout->file_bytes);
	put_bytes(row, "shared_bytes", layout->shared_bytes);
	for_views(put_bytes(row, "any_shared_bytes", NONZERO(layout->shared_bytes)));
	put_bytes(row, "stack_bytes", layout->stack_bytes);
	put_bytes(row, "reserved_bytes", layout->reserved_bytes);
	put_bytes(row, "mapped_file_bytes", layout->mapped_file_bytes);
	put_bytes(row, "swapped_bytes", layout->swapped_bytes);
}

static void put_resident(struct field *group, struct field *pools, const struct profile *profile)
{
	const struct pool *pages = &profile->memory.pools[POOL_RESIDENT];
	const struct tasks *tasks = &profile->tasks;

	put_status(group, "status", status_of(group, SOURCE_RESIDENT));
	for_views(put_text(group, "pool", group->key));
	put_bytes(group, "live_bytes", IF_KNOWN(tasks->resident.peak, tasks->last_resident_bytes));
	put_bytes(group, "peak_bytes", NONZERO(tasks->peak_resident_bytes))->headline =
		"peak resident";
	put_bytes(group, "average_bytes", IF_KNOWN(tasks->resident.peak, tasks->resident.average));
	put_timeline(group, &tasks->resident);
	put_null(group, "by_size");
	if (tasks->peak_resident_bytes)
		put_overview(pools, group, tasks->resident.measured_ns, NULL);
	measured_by(SOURCE_LAYOUT, put_table(group, "breakdown", fill_breakdown,
					     &profile->memory.footprints.rows));
	if (!profile_has_pool(profile, POOL_RESIDENT)) {
		put_null(group, "sites");
		put_null(group, "leaks");
		return;
	}
	put_status(group, "attribution_status", status_of(group, SOURCE_PAGES));
	put_text(group, "attribution", "first_touch");
	put_bytes(group, "attributed_peak_bytes", pages->totals.peak_bytes);
	put_holders(group, pages);
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *memory = put_group(root, "memory"),
		     *pools = for_views(put_list(root, "pools"));

	put_resident(put_group(memory, "resident"), pools, profile);
	for (int i = 0; i < POOL_KINDS; i++) {
		if (i != POOL_RESIDENT)
			put_pool(memory, pools, &profile->memory.pools[i]);
	}
}

#define HELD_COLUMNS                                                                            \
	{ "peak_bytes", "At peak" }, { "live_bytes", "Live" }, { "allocated_bytes", "In all" }, \
	{                                                                                       \
		"allocations", "Blocks"                                                         \
	}

const struct topic memory_topic = {
	"Memory",
	VIEWS({ "pools", "Memory, in pools that overlap", "pools.*", POOL_KINDS,
		COLUMNS({ "pool", "Pool" }, HELD_COLUMNS, { "measured_ns", "Seen for" }),
		.is_whole = true },
	      { .rows = "memory.*.summed",
		.summary_rows = POOL_KINDS,
		.sentence = "Live ({pool}) is above the peak, as it sums what was unfreed at the "
			    "end of each process or epoch" },
	      { .rows = "memory.heap.beside",
		.summary_rows = 1,
		.sentence = "The heap is not the whole: its peak was {peak_bytes}, and one process "
			    "had {anonymous_bytes} of anonymous memory" },
	      { "sites", "Memory by site", "memory.*.sites.*", 3,
		COLUMNS({ "pool", "Pool" }, { "site", "Site" }, { "type", "Type" }, HELD_COLUMNS),
		.sort_key = "peak_bytes", .sums_namesakes = true },
	      { .rows = "memory.resident.breakdown.*",
		.summary_rows = 1,
		.sentence =
			"At {time_ns}, process {pid} held {resident_bytes}: [heap "
			"{heap_live_bytes}, free "
			"{heap_free_bytes}, other ]anonymous {other_anonymous_bytes}, files "
			"{file_backed_bytes}, stacks {stack_bytes}[, shared {any_shared_bytes}]" },
	      { .rows = "memory.tensor",
		.summary_rows = 1,
		.sentence = "Tensors at most, by inferred type: {by_type}" },
	      { "leaks", "Leaks", "memory.*.leaks_by_line.*", 3,
		COLUMNS({ "pool", "Pool" }, { "kind", "Kind" }, { "site", "Site" },
			{ "bytes", "Held" }, { "allocations", "Blocks" },
			{ "bytes_per_s", "A second" }),
		"Growing leak ({pool}): {bytes} of {type}, {bytes_per_s}/s, {made_by} {site}",
		.sort_key = "bytes_per_s" }),
	{ "memory", "Memory at the peak", UNIT_BYTES,
	  MEASURES({ "memory.*", "{pool} peak", "peak_bytes" },
		   { "memory.*.sites.*", "{pool} peak in {function:20000}", "peak_bytes" }) },
	describe,
};
