/* The HTML report: the data of a profile, for the page in page/ to draw. */
#include "report/html/html_page.h"

#define MAX_THREADS 24
#define MAX_SLICES 25000

static void add_flame(cJSON *flames, const struct document *document, const char *title,
		      enum metric metric, enum pool_kind pool)
{
	enum status status = metric_status(document, metric, pool);
	scoped(flame) struct flame flame = { .names_operators = true };

	if (status >= STATUS_UNAVAILABLE)
		return;
	flame_fill(&flame, document, metric, pool);
	if (flame.nodes.count > 1)
		cJSON_AddItemToArray(flames,
				     html_flame(&flame, title, metric_is_time(metric), status));
}

static cJSON *flames_of(const struct document *document)
{
	cJSON *flames = cJSON_CreateArray();

	add_flame(flames, document, "CPU", METRIC_CPU, 0);
	add_flame(flames, document, "Waits", METRIC_WAIT, 0);
	add_flame(flames, document, "Device time", METRIC_DEVICE, 0);
	for (int i = 0; i < POOL_KINDS; i++) {
		scoped(memory) char *at_peak = concat(pool_name(i), " at its peak", NULL);
		scoped(memory) char *in_all = concat(pool_name(i), " allocations", NULL);

		add_flame(flames, document, at_peak, METRIC_PEAK, i);
		if (i != POOL_RESIDENT)
			add_flame(flames, document, in_all, METRIC_ALLOC, i);
	}
	return flames;
}

static void add_point(cJSON *points, uint64_t time_ns, uint64_t bytes)
{
	cJSON_AddItemToArray(points, json_count(time_ns));
	cJSON_AddItemToArray(points, json_count_if(bytes != SERIES_GAP, bytes));
}

static cJSON *types_of(const struct profile *profile, enum pool_kind kind)
{
	const struct pool_summary *summary = &profile->memory.summaries[kind];
	const struct pool *pool = &profile->memory.pools[kind];
	cJSON *types = cJSON_CreateArray();

	vec_for_each(group, &summary->by_type) {
		uint64_t step_ns = pool_grid_step_ns(pool);
		cJSON *points = cJSON_CreateArray();

		for (uint64_t line = 0;
		     line < POOL_GRID_LINES && line * step_ns <= pool->level.time_ns; line++)
			add_point(points, line * step_ns,
				  series_is_gap_at(&pool->level, line * step_ns)
					  ? SERIES_GAP
					  : summary->type_levels[group->key][line]);
		cJSON_AddItemToArray(
			types, JSON_OBJECT({ "name", json_text(memory_type_name(group->key)) },
					   { "points", points }));
	}
	return types;
}

static cJSON *memory_of(const struct profile *profile)
{
	cJSON *pools = cJSON_CreateArray();

	for (int i = 0; i < POOL_KINDS; i++) {
		enum pool_kind kind = (i + POOL_RESIDENT) % POOL_KINDS;
		scoped(memory) char *name = label_pool(profile, kind);
		cJSON *points;

		if (!profile_level(profile, kind)->peak)
			continue;
		points = cJSON_CreateArray();
		vec_for_each(point, &profile_level(profile, kind)->points)
			add_point(points, point->time_ns, point->value);
		cJSON_AddItemToArray(pools, JSON_OBJECT({ "name", cJSON_CreateString(name) },
							{ "points", points },
							{ "types", types_of(profile, kind) }));
	}
	return pools;
}

struct timeline_data {
	const struct profile *profile;
	struct table threads; /* the place of each that is shown */
	struct table names;   /* likewise */
	cJSON *name_list;
	uint64_t least_ns;
};

static const enum lane_kind shown_lanes[] = { LANE_STATES, LANE_OPERATORS, LANE_COLLECTIONS,
					      LANE_GPU_CALLS, LANE_PATH };

static bool is_shown(const struct timeline_data *data, const struct slice *slice)
{
	return slice->weight >= data->least_ns && table_find(&data->threads, &slice->thread);
}

static size_t count_shown(const struct timeline_data *data)
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(shown_lanes); i++) {
		vec_for_each(slice, &data->profile->timeline.lanes[shown_lanes[i]].slices)
			count += is_shown(data, slice);
	}
	return count;
}

/* Each slice is its thread's place, its lane's, its name's, and its start and length in
 * microseconds. */
static void add_slice(struct timeline_data *data, cJSON *slices, const struct slice *slice,
		      size_t lane)
{
	size_t *name = table_get(&data->names, &slice->name, size_t);

	if (!*name) {
		*name = table_count(&data->names);
		cJSON_AddItemToArray(data->name_list,
				     html_text(profile_string(data->profile, slice->name)));
	}
	cJSON_AddItemToArray(slices,
			     json_count(*(size_t *)table_find(&data->threads, &slice->thread)));
	cJSON_AddItemToArray(slices, json_count(lane));
	cJSON_AddItemToArray(slices, json_count(*name - 1));
	cJSON_AddItemToArray(slices, json_count(slice->start_ns / NS_PER_US));
	cJSON_AddItemToArray(slices,
			     json_count(slice->end_ns / NS_PER_US - slice->start_ns / NS_PER_US));
}

static cJSON *timeline_of(const struct profile *profile)
{
	struct timeline_data data = { profile, .name_list = cJSON_CreateArray() };
	cJSON *threads = cJSON_CreateArray(), *slices = cJSON_CreateArray();
	size_t count = MIN(profile->tasks.threads.count, MAX_THREADS);
	uint64_t least_ns = 0;

	for (size_t i = 0; i < count; i++) {
		const struct thread_summary *thread = profile->tasks.threads.items[i];
		scoped(memory) char *label =
			label_task(profile, thread->process, thread_shown_name(thread));
		scoped(memory) char *name = string_printf("%s %u", label, thread->tid);

		*table_get(&data.threads, &thread, size_t) = i;
		cJSON_AddItemToArray(threads, html_text(name));
	}
	while (count_shown(&data) > MAX_SLICES && data.least_ns < INT64_MAX)
		data.least_ns = MAX(data.least_ns * 2, 4 * NS_PER_US);
	for (size_t i = 0; i < ARRAY_SIZE(shown_lanes); i++) {
		least_ns = MAX(least_ns, profile->timeline.lanes[shown_lanes[i]].min_weight);
		vec_for_each(slice, &profile->timeline.lanes[shown_lanes[i]].slices) {
			if (is_shown(&data, slice))
				add_slice(&data, slices, slice, i);
		}
	}
	table_clear(&data.threads);
	table_clear(&data.names);
	return JSON_OBJECT({ "threads", threads },
			   { "other_threads", json_count(profile->tasks.threads.count - count) },
			   { "least_ns", json_count(MAX(least_ns, data.least_ns)) },
			   { "names", data.name_list }, { "slices", slices });
}

static int write_html(FILE *out, const struct document *document,
		      const struct report_options *options, struct error *err)
{
	const struct profile *profile = document->profile;
	const struct roofline *roofline = &profile->roofline;
	cJSON *page =
		JSON_EXTEND(html_page_of(document, options), { "flames", flames_of(document) });

	if (!document->baseline)
		JSON_EXTEND(page, { "duration_ns", json_count(profile->duration_ns) },
			    { "served", json_text(options->served_state ?: "") },
			    { "complete", cJSON_CreateBool(profile_is_complete(profile)) },
			    { "roofs", JSON_OBJECT({ "gflops", json_real(roofline->gflops) },
						   { "gb", json_real(roofline->gb) },
						   { "threads", json_real(roofline->threads) }) },
			    { "memory", memory_of(profile) }, { "timeline", timeline_of(profile) });
	html_write_page(out, page);
	return 0;
}

const struct report_format html_format = {
	.name = "html", .extension = ".html", .wants_timeline = true, .write = write_html
};
