#include "analysis/gauges.h"

static void add_value(struct counter *counter, struct counter_point point)
{
	counter->least = counter->updates ? MIN(counter->least, point.value) : point.value;
	counter->most = counter->updates ? MAX(counter->most, point.value) : point.value;
	counter->last = point;
	counter->stride = counter->stride ?: 1;
	if (counter->updates++ % counter->stride == 0)
		vec_push(&counter->points, point);
	if (counter->points.count < COUNTER_MAX_POINTS)
		return;
	counter->stride *= 2;
	counter->points.count /= 2;
	for (size_t i = 0; i < counter->points.count; i++)
		counter->points.items[i] = counter->points.items[2 * i];
}

static void add_batch(struct token_rate *rate, uint64_t tokens, uint64_t duration_ns)
{
	if (!rate->batches++) {
		rate->first_tokens = tokens;
		rate->first_ns = duration_ns;
	}
	rate->tokens += tokens;
	rate->total_ns += duration_ns;
}

void gauges_add(struct gauges *gauges, const struct call_tree *tree, const struct record *record)
{
	const struct call_node *node =
		record->type == RECORD_SPAN ? call_tree_find(tree, record->span.node) : NULL;
	struct counter_point point = { record->time_ns };
	struct counter *counter;

	if (node && node->tokens) {
		gauges->batch_name = node->name;
		add_batch(node->tokens > 1 ? &gauges->prompt : &gauges->generation, node->tokens,
			  record->span.duration_ns);
	}
	if (!node || node->kind != OP_COUNTER)
		return;
	counter = table_get(&gauges->counters, &node->name, struct counter);
	counter->name = node->name;
	memcpy(&point.value, &record->span.self_ns, sizeof(point.value));
	add_value(counter, point);
}

double token_rate_per_s(const struct token_rate *rate)
{
	bool is_warm = rate->batches > 1;

	return (double)(rate->tokens - is_warm * rate->first_tokens) * NS_PER_S /
	       (double)(rate->total_ns - is_warm * rate->first_ns);
}

void gauges_cleanup(struct gauges *gauges)
{
	table_for_each(struct counter, counter, &gauges->counters)
		vec_free(&counter->points);
	table_clear(&gauges->counters);
}
