#include "analysis/operators/pool_samples.h"

struct pool_sample {
	uint64_t time_ns;
	uint64_t weight_ns;
};

struct pooled_operator {
	double sampled_ns;
	uint64_t last_node;
	vec(struct pool_sample) since_last_call;
};

/* Of all of a row's nodes. */
struct row_sums {
	double sampled_ns; /* that no node has been given */
	double own_ns;
};

void pool_samples_add(struct pool_samples *pool, uint32_t name, const struct record *sample)
{
	struct pooled_operator *op =
		table_get(&pool->by_operator, (&(uint64_t[]){ name, sample->process }),
			  struct pooled_operator);

	op->sampled_ns += (double)sample->sample.weight_ns;
	vec_push(&op->since_last_call, { sample->time_ns, sample->sample.weight_ns });
}

/* A sample is taken to be of the call that began last before it. */
void pool_samples_add_span(struct pool_samples *pool, const struct record *span)
{
	struct pooled_operator *op =
		table_find(&pool->by_operator, (&(uint64_t[]){ span->span.name, span->process }));

	if (!op)
		return;
	vec_for_each(sample, &op->since_last_call) {
		bool is_within = sample->time_ns + span->span.duration_ns >= span->time_ns;

		*table_get(&pool->by_node, is_within ? &span->span.node : &op->last_node, double) +=
			(double)sample->weight_ns;
	}
	op->since_last_call.count = 0;
	op->last_node = span->span.node;
}

/* Between windows no call is seen, so the last one in a window would get all that follows. */
static double followed_ns(const struct pool_samples *pool, const struct call_node *node)
{
	const double *sampled_ns = table_find(&pool->by_node, (const uint64_t *)table_key(node));

	return sampled_ns && !node->scale && node->calls && !(node->flags & NODE_IS_BETWEEN_WINDOWS)
		       ? *sampled_ns
		       : 0;
}

/* What followed no known call is shared out by the nodes' own times. */
void pool_samples_finish(const struct pool_samples *pool, struct operators *operators,
			 uint32_t reason)
{
	scoped(table) struct table rows = {};

	table_for_each(const struct pooled_operator, op, &pool->by_operator)
		table_get(&rows, &(uint32_t){ *(const uint64_t *)table_key(op) }, struct row_sums)
			->sampled_ns += op->sampled_ns;
	table_for_each(const struct call_node, node, &operators->tree.nodes) {
		struct row_sums *sums = table_find(&rows, &node->name);

		if (sums && node->calls) {
			sums->sampled_ns -= followed_ns(pool, node);
			sums->own_ns += (double)node->total_ns * node->time_factor;
		}
	}
	table_for_each(const struct call_node, node, &operators->tree.nodes) {
		const struct row_sums *sums = table_find(&rows, &node->name);

		if (sums && sums->own_ns && node->calls)
			operators_add_pooled(operators, node,
					     followed_ns(pool, node) +
						     sums->sampled_ns * (double)node->total_ns *
							     node->time_factor / sums->own_ns);
	}
	table_for_each(const struct row_sums, sums, &rows) {
		if (!sums->own_ns)
			operators_add_sampled(operators, *(const uint32_t *)table_key(sums), reason,
					      sums->sampled_ns);
	}
}

void pool_samples_cleanup(struct pool_samples *pool)
{
	table_for_each(struct pooled_operator, op, &pool->by_operator)
		vec_free(&op->since_last_call);
	table_clear(&pool->by_operator);
	table_clear(&pool->by_node);
}
