/* The text report's part on memory. */
#include <math.h>

#include "report/text/text_page.h"

/* Below these, a line is not worth its place on the screen. */
#define NOTABLE_FRAGMENTATION 0.25
#define NOTABLE_UNTOUCHED_BYTES (8 << 20)

static void end_with_site(const struct page *page, int used, uint32_t stack)
{
	scoped(memory) char *name = report_describe_site(page->profile, stack);

	end_with(page, used, name);
}

static void write_sites(const struct page *page, const struct pool *pool, size_t by_default)
{
	const char *layout = "  %9s %9s %9s %11s  ";
	bool is_resident = pool->kind == POOL_RESIDENT;
	size_t count = report_rows(page->options, pool->sites.count, by_default);

	if (count)
		end_with(page,
			 fprintf(page->out, layout, "at peak", "live", "in all",
				 is_resident ? "faults" : "allocations"),
			 is_resident ? "first touched by" : "site");
	for (size_t i = 0; i < count; i++) {
		const struct pool_figures *figures = &pool->sites.items[i]->part.figures;

		end_with_site(page,
			      fprintf(page->out, layout, figure_bytes(figures->peak_bytes).text,
				      figure_bytes(figures->live_bytes).text,
				      figure_bytes(figures->allocated_bytes).text,
				      figure_count(figures->allocations).text),
			      pool->sites.items[i]->stack);
	}
}

static void write_types(const struct page *page, const struct pool_summary *summary)
{
	int used = 0;

	vec_for_each(group, &summary->by_type) {
		scoped(memory) char *part = string_printf(
			"%s %s %s",
			used ? "," : "  inferred, at most:", memory_type_name(group->key),
			figure_bytes(summary->type_most_bytes[group->key]).text);

		if (summary->type_most_bytes[group->key] > 1024 &&
		    used + strlen(part) <= LINE_COLUMNS)
			used += fprintf(page->out, "%s", part);
	}
	if (used)
		fputc('\n', page->out);
}

static void write_pool(const struct page *page, enum pool_kind kind, const char *title, size_t rows)
{
	const struct pool *pool = &page->profile->memory.pools[kind];
	const struct pool_figures *totals = &pool->totals;

	if (!profile_has_pool(page->profile, kind) || (kind == POOL_PINNED && !totals->allocations))
		return;
	fputs(title, page->out);
	if (pool->was_stopped)
		fprintf(page->out, ", for %s only", figure_duration(pool->level.measured_ns).text);
	else if (profile_source(page->profile, pool_source(kind))->status == STATUS_ESTIMATED)
		fputs(", estimated", page->out);
	fprintf(page->out, ": peak %s", figure_bytes(totals->peak_bytes).text);
	if (!pool->was_stopped)
		fprintf(page->out, ", %s left live", figure_bytes(totals->live_bytes).text);
	fprintf(page->out, ", %s allocation%s of %s in all\n",
		figure_count(totals->allocations).text, plural(totals->allocations, "s"),
		figure_bytes(totals->allocated_bytes).text);
	if (kind == POOL_TENSOR)
		write_types(page, &page->profile->memory.summaries[kind]);
	write_sites(page, pool, rows);
}

static void write_breakdown(const struct page *page, const struct record *record)
{
	fprintf(page->out, "  %s = ", figure_bytes(layout_resident_bytes(record)).text);
	if (record->layout.survey)
		fprintf(page->out, "heap %s + free %s + other %s",
			figure_bytes(record->layout.heap_live_bytes).text,
			figure_bytes(record->layout.heap_free_bytes).text,
			figure_bytes(layout_other_bytes(record)).text);
	else
		fprintf(page->out, "anonymous %s", figure_bytes(layout_other_bytes(record)).text);
	fprintf(page->out, " + files %s + stacks %s", figure_bytes(record->layout.file_bytes).text,
		figure_bytes(record->layout.stack_bytes).text);
	if (record->layout.shared_bytes)
		fprintf(page->out, " + shared %s", figure_bytes(record->layout.shared_bytes).text);
	fputc('\n', page->out);
}

static void write_leaks(const struct page *page, enum pool_kind kind)
{
	const struct leaks *leaks = &page->profile->memory.summaries[kind].leaks;

	for (size_t i = 0; i < report_rows(page->options, leaks->by_line.count, SIDE_ROWS - 1);
	     i++) {
		const struct leak *leak = &leaks->by_line.items[i];
		scoped(memory) char *line = report_stack_label(page->profile, leak->stack);

		if (leak->kind == LEAK_GROWING)
			end_with(page,
				 fprintf(page->out, "Growing leak (%s): %s of %s, %s/s, %s ",
					 pool_name(kind), figure_bytes(leak->bytes).text,
					 memory_type_name(leak->type),
					 figure_bytes((uint64_t)leak->bytes_per_s).text,
					 kind == POOL_RESIDENT ? "first touched in" : "from"),
				 line);
		else if (!i || page->options->top)
			end_with(page,
				 fprintf(page->out, "Unfreed at exit (%s): %s in %s block%s, from ",
					 pool_name(kind), figure_bytes(leak->bytes).text,
					 figure_count(leak->allocations).text,
					 plural(leak->allocations, "s")),
				 line);
	}
}

static void write_pattern(const struct page *page, const struct pattern *pattern)
{
	const char *pool = pool_name(pattern->pool);
	int used;

	if (pattern->kind == PATTERN_STEADY_GROWTH) {
		fprintf(page->out, "Steady growth (%s): %s/s over the last %s\n", pool,
			figure_bytes((uint64_t)pattern->bytes_per_s).text,
			figure_duration(pattern->duration_ns).text);
		return;
	}
	if (pattern->kind == PATTERN_SPIKE)
		used = fprintf(page->out, "Spike (%s): %s more at %s", pool,
			       figure_bytes(pattern->bytes).text,
			       figure_duration(pattern->time_ns).text);
	else if (pattern->kind == PATTERN_CHURN)
		used = fprintf(page->out, "Churn (%s): %s brief blocks a second", pool,
			       figure_count((uint64_t)pattern->allocations_per_s).text);
	else
		used = fprintf(page->out, "Large allocation (%s): %s", pool,
			       figure_bytes(pattern->bytes).text);
	if (pattern->site)
		end_with_site(page, used + fprintf(page->out, ", from "), pattern->site->stack);
	else
		fputc('\n', page->out);
}

/* By default, the first of each kind. */
static void write_patterns(const struct page *page)
{
	const pattern_vec *patterns = &page->profile->memory.patterns;
	size_t place = 0;

	vec_for_each(pattern, patterns) {
		place = pattern > patterns->items && pattern[-1].kind == pattern->kind ? place + 1
										       : 0;
		if (place < (page->options->top ?: pattern->kind != PATTERN_LARGE_ALLOCATION))
			write_pattern(page, pattern);
	}
}

static void write_untouched(const struct page *page)
{
	vec_for_each(record, &page->profile->memory.summaries[POOL_HEAP].usage) {
		uint64_t untouched_bytes =
			record->usage.size_bytes -
			MIN(record->usage.touched_bytes, record->usage.size_bytes);

		if (record->usage.evidence & EVIDENCE_RESIDENCY &&
		    untouched_bytes >= MAX(NOTABLE_UNTOUCHED_BYTES, record->usage.touched_bytes)) {
			end_with_site(page,
				      fprintf(page->out,
					      "Never touched: %s of a block of %s, from ",
					      figure_bytes(untouched_bytes).text,
					      figure_bytes(record->usage.size_bytes).text),
				      record->usage.stack);
			return;
		}
	}
}

void text_write_memory(const struct page *page)
{
	const struct memory *memory = &page->profile->memory;
	const struct tasks *tasks = &page->profile->tasks;
	double fragmentation = footprints_fragmentation(&memory->footprints);
	bool has_tensors = profile_measured(page->profile, SOURCE_TENSOR);
	bool has_whole_heap = profile_measured(page->profile, SOURCE_HEAP) &&
			      !memory->pools[POOL_HEAP].was_stopped;

	fputc('\n', page->out);
	if (tasks->peak_resident_bytes)
		fprintf(page->out, "Resident memory: peak %s, average %s\n",
			figure_bytes(tasks->peak_resident_bytes).text,
			figure_bytes(tasks->resident.average).text);
	if (memory->footprints.rows.count)
		write_breakdown(page, &memory->footprints.rows.items[0]->fullest);
	write_sites(page, &memory->pools[POOL_RESIDENT],
		    has_tensors || has_whole_heap ? 0 : SIDE_ROWS);
	write_pool(page, POOL_TENSOR, "Tensors", SIDE_ROWS - 1);
	write_pool(page, POOL_HEAP, "Heap", has_whole_heap ? SIDE_ROWS : 0);
	write_pool(page, POOL_CUSTOM, "Custom pool", SIDE_ROWS - 1);
	write_pool(page, POOL_DEVICE, "Device memory", SIDE_ROWS - 1);
	write_pool(page, POOL_PINNED, "Pinned memory", 0);
	for (int i = 0; i < POOL_KINDS; i++)
		write_leaks(page, i);
	write_patterns(page);
	write_untouched(page);
	if (fragmentation >= (page->options->top ? 0 : NOTABLE_FRAGMENTATION))
		fprintf(page->out, "Fragmentation: %s of the allocator's %s was free at %s\n",
			figure_percent(fragmentation, 1).text,
			figure_bytes(layout_heap_bytes(&memory->footprints.fragmented->surveyed))
				.text,
			figure_duration(memory->footprints.fragmented->surveyed.time_ns).text);
	if (memory->collections.count)
		fprintf(page->out,
			"Garbage collection: %s pause%s, %s in all, %s of the time; the longest "
			"%s\n",
			figure_count(memory->collections.count).text,
			plural(memory->collections.count, "s"),
			figure_duration(memory->collections.pause_ns).text,
			figure_percent(profile_gc_share(page->profile), 1).text,
			figure_duration(memory->collections.max_pause_ns).text);
}
