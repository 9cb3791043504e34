#include "analysis/memory/memory.h"

#include "analysis/stacks/places.h"

const char *pool_name(enum pool_kind kind)
{
	return (const char *[POOL_KINDS]){ "heap",   "tensor", "custom",       "resident",
					   "device", "pinned", "device_tensor" }[kind];
}

enum source_id pool_source(enum pool_kind kind)
{
	static const enum source_id sources[POOL_KINDS] = {
		[POOL_HEAP] = SOURCE_HEAP,
		[POOL_TENSOR] = SOURCE_TENSOR,
		[POOL_CUSTOM] = SOURCE_CUSTOM,
		[POOL_RESIDENT] = SOURCE_PAGES,
		[POOL_DEVICE] = SOURCE_DEVICE,
		[POOL_PINNED] = SOURCE_DEVICE,
		[POOL_DEVICE_TENSOR] = SOURCE_DEVICE_TENSOR,
	};

	return sources[kind];
}

void memory_init(struct memory *memory, const struct dictionary *dictionary)
{
	memory->footprints.phases = (struct marker){ PHASE_LOADING | PHASE_ENDING, dictionary };
	for (int i = 0; i < POOL_KINDS; i++)
		memory->pools[i].kind = i;
	memory_set_large_bytes(memory, DEFAULT_LARGE_BYTES);
}

void memory_set_large_bytes(struct memory *memory, uint64_t bytes)
{
	for (int i = 0; i < POOL_KINDS; i++)
		memory->pools[i].large_bytes = MAX(bytes, 1);
}

static int compare_usage(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return COMPARE((double)b->usage.size_bytes * (double)b->usage.age_ns,
		       (double)a->usage.size_bytes * (double)a->usage.age_ns);
}

static void keep_greatest_usage(struct pool_summary *summary)
{
	vec_sort(&summary->usage, compare_usage);
	summary->usage.count = MIN(summary->usage.count, MAX_USAGE_ROWS);
}

static void add_usage(struct pool_summary *summary, const struct record *record)
{
	summary->large_blocks++;
	vec_push(&summary->usage, *record);
	if (summary->usage.count >= 4 * MAX_USAGE_ROWS)
		keep_greatest_usage(summary);
}

static void add_collection(struct collections *collections, uint64_t pause_ns)
{
	collections->count++;
	collections->pause_ns += pause_ns;
	collections->max_pause_ns = MAX(collections->max_pause_ns, pause_ns);
}

static uint64_t pool_of(const struct record *record)
{
	switch (record->type) {
	case RECORD_ALLOC:
	case RECORD_FREE:
	case RECORD_HELD:
		return record->block.pool;
	case RECORD_POOL_TOTALS:
		return record->pool_totals.pool;
	case RECORD_EPOCH_START:
	case RECORD_EPOCH_STOP:
	case RECORD_POOL_END:
		return record->epoch.pool;
	default:
		return POOL_KINDS;
	}
}

void memory_add(struct memory *memory, const struct record *record)
{
	uint64_t pool = pool_of(record);

	if (pool < POOL_KINDS)
		pool_add(&memory->pools[pool], record);
	if (record->type == RECORD_EXIT) {
		for (int i = 0; i < POOL_KINDS; i++)
			pool_note_exit(&memory->pools[i], record->process, record->time_ns);
	}
	if (record->type == RECORD_COPY || record->type == RECORD_EXIT ||
	    (record->type == RECORD_POOL_END && pool == POOL_RESIDENT))
		copy_on_write_add(&memory->copies, record);
	if (record->type == RECORD_USAGE && record->usage.pool < POOL_KINDS) {
		add_usage(&memory->summaries[record->usage.pool], record);
	} else if (record->type >= RECORD_CENSUS && record->type <= RECORD_OBJECT_TYPE) {
		holders_add(&memory->holders, record);
	} else if (record->type == RECORD_COLLECTION) {
		table_get(&memory->collecting, &record->process, bool);
		add_collection(&memory->collections, record->collection.duration_ns);
		if (record->collection.generation < GC_GENERATIONS)
			add_collection(&memory->generations[record->collection.generation],
				       record->collection.duration_ns);
	} else if (pool == POOL_RESIDENT || (pool >= POOL_KINDS && record->type != RECORD_SPAN &&
					     record->type != RECORD_STATE)) {
		footprints_add(&memory->footprints, record);
	}
}

static int compare_groups(const void *left, const void *right)
{
	return pool_figures_compare(left, right)
		       ?: COMPARE(((const struct pool_group *)left)->key,
				  ((const struct pool_group *)right)->key);
}

static void add_to_group(struct table *groups, uint32_t key, const struct pool_site *site)
{
	struct pool_group *group = table_get(groups, &key, struct pool_group);

	group->key = key;
	pool_figures_add(&group->figures, &site->part.figures);
}

static pool_group_vec listed(struct table *groups)
{
	pool_group_vec rows = {};

	table_for_each(const struct pool_group, group, groups)
		vec_push(&rows, *group);
	table_clear(groups);
	vec_sort(&rows, compare_groups);
	return rows;
}

static void group_sites(struct pool_summary *summary, const struct pool *pool,
			const struct memory_inputs *inputs)
{
	const struct dictionary *dictionary = inputs->dictionary;
	struct table by_type = {}, by_line = {}, by_operator = {}, by_name = {};

	vec_for_each(site, &pool->sites) {
		uint32_t line = place_python_line(dictionary, (*site)->stack);
		uint32_t name = operators_outermost(inputs->operators, dictionary, (*site)->stack);

		add_to_group(&by_type, (*site)->type, *site);
		pool_add_history(pool, *site, summary->type_levels[(*site)->type]);
		if (pool->kind == POOL_CUSTOM)
			add_to_group(&by_name, dictionary_top(dictionary, (*site)->stack)->function,
				     *site);
		if (line)
			add_to_group(&by_line, dictionary->stacks.items[line].frame, *site);
		if (name)
			add_to_group(&by_operator, name, *site);
	}
	summary->by_type = listed(&by_type);
	vec_for_each(group, &summary->by_type) {
		uint64_t *most_bytes = &summary->type_most_bytes[group->key];

		*most_bytes = group->figures.peak_bytes;
		for (int line = 0; line < POOL_GRID_LINES; line++)
			*most_bytes = MAX(*most_bytes, summary->type_levels[group->key][line]);
	}
	summary->by_line = listed(&by_line);
	summary->by_name = listed(&by_name);
	summary->by_operator = listed(&by_operator);
}

void memory_finish(struct memory *memory, const struct memory_inputs *inputs)
{
	struct leak_search search = { inputs->dictionary, &memory->footprints, inputs->suppressions,
				      memory->pools[POOL_TENSOR].holders.head };

	footprints_finish(&memory->footprints, inputs->end_ns);
	holders_finish(&memory->holders, &memory->footprints);
	copy_on_write_finish(&memory->copies, inputs->dictionary);
	search.holders = &memory->holders;
	patterns_find_growth(&memory->patterns, &memory->footprints);
	for (int i = 0; i < POOL_KINDS; i++) {
		struct pool *pool = &memory->pools[i];

		pool_finish(pool, inputs->dictionary, inputs->end_ns);
		memory_types_infer(pool, inputs->dictionary);
		group_sites(&memory->summaries[i], pool, inputs);
		leaks_find(&memory->summaries[i].leaks, pool, &search);
		keep_greatest_usage(&memory->summaries[i]);
		patterns_find(&memory->patterns, pool,
			      i == POOL_RESIDENT ? inputs->resident : &pool->level,
			      &memory->footprints);
	}
	patterns_sort(&memory->patterns);
	table_clear(&search.explained);
}

void memory_release(struct memory *memory)
{
	for (int i = 0; i < POOL_KINDS; i++) {
		struct pool_summary *summary = &memory->summaries[i];

		pool_cleanup(&memory->pools[i]);
		vec_free(&summary->by_type);
		vec_free(&summary->by_line);
		vec_free(&summary->by_operator);
		vec_free(&summary->by_name);
		vec_free(&summary->usage);
		leaks_cleanup(&summary->leaks);
	}
	copy_on_write_cleanup(&memory->copies);
	holders_cleanup(&memory->holders);
	footprints_cleanup(&memory->footprints);
	vec_free(&memory->patterns);
	table_clear(&memory->collecting);
}
