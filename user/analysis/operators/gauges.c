#include "analysis/operators/gauges.h"

static void add_value(struct counter *counter, struct counter_point point)
{
	counter->least = counter->updates ? MIN(counter->least, point.value) : point.value;
	counter->most = counter->updates ? MAX(counter->most, point.value) : point.value;
	counter->last = point;
	if (!counter->stride)
		counter->stride = 1;
	if (counter->updates++ % counter->stride == 0)
		vec_push(&counter->points, point);
	if (counter->points.count < COUNTER_MAX_POINTS)
		return;
	counter->stride *= 2;
	counter->points.count /= 2;
	for (size_t i = 0; i < counter->points.count; i++)
		counter->points.items[i] = counter->points.items[2 * i];
}

struct pieces {
	uint32_t batch_name;
	uint64_t tokens;
	uint64_t first_end_ns;
	bool has_prompt; /* some sequence has more than one token in a piece */
};

/* Threads of merged captures can have the same id. */
static struct pieces *pieces_of_thread(struct gauges *gauges, const struct record *record)
{
	uint64_t key[] = { record->process, record->span.tid };

	return table_get(&gauges->unfinished, &key, struct pieces);
}

static void count_call(struct gauges *gauges, const struct call_node *node)
{
	++*table_get(&gauges->batch_calls, &node->name, uint64_t);
}

void token_rate_add(struct token_rate *rate, uint64_t tokens, uint64_t duration_ns)
{
	if (!rate->batches++) {
		rate->first_tokens = tokens;
		rate->first_ns = duration_ns;
	}
	rate->tokens += tokens;
	rate->total_ns += duration_ns;
}

static void add_piece(struct gauges *gauges, const struct call_node *node,
		      const struct record *record)
{
	struct pieces *pieces;

	count_call(gauges, node);
	if (!node->parent)
		return;
	pieces = pieces_of_thread(gauges, record);
	pieces->batch_name = node->parent->name;
	if (!pieces->tokens)
		pieces->first_end_ns = record->time_ns;
	pieces->tokens += node->tokens;
	pieces->has_prompt |= !(node->flags & NODE_HAS_ONE_POSITION);
}

/* If the end of a batch was lost, its pieces are among the next one's, and none of them is used. */
static void finish_batch(struct gauges *gauges, const struct call_node *node,
			 const struct record *record)
{
	struct pieces *unfinished = pieces_of_thread(gauges, record), pieces = {};
	uint64_t tokens;
	bool is_generation;

	if (unfinished->batch_name == node->name) {
		if (unfinished->first_end_ns + record->span.duration_ns >= record->time_ns)
			pieces = *unfinished;
		*unfinished = (struct pieces){};
	}
	tokens = node->tokens ?: pieces.tokens;
	if (!tokens)
		return;
	is_generation = tokens == 1 || (pieces.tokens == tokens && !pieces.has_prompt);
	gauges->has_many_sequences |= is_generation && tokens > 1;
	token_rate_add(is_generation ? &gauges->generation : &gauges->prompt, tokens,
		       record->span.duration_ns);
	count_call(gauges, node);
}

void gauges_add(struct gauges *gauges, const struct call_tree *tree, const struct record *record)
{
	const struct call_node *node =
		record->type == RECORD_SPAN ? call_tree_find(tree, record->span.node) : NULL;
	struct counter_point point = { record->time_ns };
	struct counter *counter;

	if (!node || node->flags & NODE_IS_LOOKUP)
		return;
	if (node->flags & NODE_IS_PIECE)
		add_piece(gauges, node, record);
	else if (node->tokens || (node->kind == OP_FUNCTION && gauges->unfinished.head))
		finish_batch(gauges, node, record);
	if (node->kind != OP_COUNTER)
		return;
	counter = table_get(&gauges->counters, &node->name, struct counter);
	counter->name = node->name;
	memcpy(&point.value, &record->span.self_ns, sizeof(point.value));
	add_value(counter, point);
}

enum status gauges_tokens_status(const struct gauges *gauges, const struct operators *operators)
{
	enum status status = gauges->has_many_sequences ? STATUS_ESTIMATED : STATUS_EXACT;

	table_for_each(const uint64_t, calls, &gauges->batch_calls)
		status = MAX(status, operators_status_of_calls(operators,
							       *(const uint32_t *)table_key(calls),
							       *calls));
	return status;
}

double token_rate_per_s(const struct token_rate *rate)
{
	if (rate->batches <= 1)
		return (double)rate->tokens * NS_PER_S / (double)rate->total_ns;
	return (double)(rate->tokens - rate->first_tokens) * NS_PER_S /
	       (double)(rate->total_ns - rate->first_ns);
}

void gauges_cleanup(struct gauges *gauges)
{
	table_for_each(struct counter, counter, &gauges->counters)
		vec_free(&counter->points);
	table_clear(&gauges->counters);
	table_clear(&gauges->batch_calls);
	table_clear(&gauges->unfinished);
}
