#include "report/diff_report.h"

#include "report/html/html_page.h"

static void add_both(struct flame *flame, const struct diff *diff, enum metric metric,
		     enum pool_kind pool)
{
	for (int side = 0; side < 2; side++)
		flame_add(flame, side, diff->profiles[side], metric, pool,
			  metric_is_time(metric) || metric == METRIC_ALLOC ? diff->scales[side]
									   : 1);
}

static void add_flame(cJSON *flames, const struct diff *diff, const char *title, enum metric metric,
		      enum pool_kind pool)
{
	enum status status = MAX(metric_status(diff->profiles[BEFORE], metric, pool),
				 metric_status(diff->profiles[AFTER], metric, pool));
	scoped(flame) struct flame flame = { .names_operators = true };

	if (status >= STATUS_UNAVAILABLE)
		return;
	add_both(&flame, diff, metric, pool);
	if (flame.nodes.count > 1)
		cJSON_AddItemToArray(flames,
				     html_flame(&flame, title, metric_is_time(metric), status));
}

static void write_html(FILE *out, const struct diff *diff, const struct report_options *options)
{
	const struct document *after = &diff->sides[AFTER];
	cJSON *page = html_page_of(&diff->document, options), *flames = cJSON_CreateArray();

	html_add_section(page, after, &after->sections.items[TOPIC_quality], options);
	add_flame(flames, diff, "CPU", METRIC_CPU, 0);
	add_flame(flames, diff, "Waits", METRIC_WAIT, 0);
	for (int i = 0; i < POOL_KINDS; i++) {
		scoped(memory) char *title = concat(pool_name(i), " at its peak", NULL);

		add_flame(flames, diff, title, METRIC_PEAK, i);
	}
	html_write_page(out, JSON_EXTEND(page, { "flames", flames }));
}

static int write_folded(FILE *out, const struct diff *diff, const struct report_options *options,
			struct error *err)
{
	int result = metric_check(diff->profiles[BEFORE], options, err)
			     ?: metric_check(diff->profiles[AFTER], options, err);
	scoped(flame) struct flame flame = {};

	if (result)
		return result;
	add_both(&flame, diff, options->metric, options->pool);
	flame_write_folded(out, &flame, options, true);
	return 0;
}

bool diff_has_format(const struct report_format *format)
{
	return !format->is_binary && format != &chrome_format;
}

int diff_write(FILE *out, const struct report_format *format, const struct diff *diff,
	       const struct report_options *options, struct error *err)
{
	if (format == &folded_format)
		return write_folded(out, diff, options, err);
	if (format != &html_format)
		return format->write(out, &diff->document, options, err);
	write_html(out, diff, options);
	return 0;
}
