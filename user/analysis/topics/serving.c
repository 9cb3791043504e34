/* Where a language model's server spends a token's time, and the model's part by its blocks. */
#include "analysis/topics/describe.h"
#include "runtimes/rules.h"

#define MIN_SHOWN_BLOCKS 2

/* A stack is in the part of its innermost frame that has one. */
static const struct {
	const char *name;
	uint64_t mark;
} parts[] = {
	{ "scheduling", MARK_SCHEDULES_TOKENS },
	{ "model", MARK_DECODES_TOKENS },
	{ "sampling", MARK_SAMPLES_TOKENS },
	{ "serving", MARK_SERVES_TOKENS },
};

struct block {
	long number; /* or -1 for the nodes in none */
	double total_ns;
	double all_ns; /* of every block */
	uint32_t top_operator;
	double top_ns;
};

static uint64_t add_part(void *dictionary, uint64_t callers_part, uint32_t frame)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (rules_frame_marks(dictionary, frame, parts[i].mark))
			return 1 + i;
	}
	return callers_part;
}

/* The threads that only help with operators are in no part, so the model's time is its caller's. */
static void put_parts(struct field *root, const struct profile *profile, double tokens)
{
	scoped(stack_memo) struct stack_memo memo = {};
	double part_ns[1 + ARRAY_SIZE(parts)] = {}, all_ns = 0;
	scoped(marker) struct marker marker = { MARK_SCHEDULES_TOKENS, &profile->dictionary };
	bool is_server = false;
	struct field *list;

	vec_for_each(sample, &profile->cpu.stacks) {
		uint64_t part = tokens ? stack_memo_get(&memo, &profile->dictionary, sample->stack,
							add_part, (void *)&profile->dictionary)
				       : 0;

		is_server |= part && marker_of_stack(&marker, sample->stack);
		part_ns[part] += (double)sample->weight;
		all_ns += part ? (double)sample->weight : 0;
	}
	if (!is_server) {
		put_absent(root, "token_parts", "no server was sampled as it generated tokens");
		return;
	}
	list = measured_by(SOURCE_CPU, put_list(root, "token_parts"));
	for (size_t i = 0; list && i < ARRAY_SIZE(parts); i++) {
		struct field *row = put_row(list);

		put_text(row, "name", parts[i].name);
		put_ns(row, "sampled_ns", part_ns[1 + i]);
		put_share(row, "share", part_ns[1 + i] / all_ns);
		put_ns(row, "per_token_ns", part_ns[1 + i] / tokens);
	}
}

static void add_operator(struct table *blocks, const struct profile *profile,
			 const struct operator_time *op)
{
	scoped(table) struct table own = {};

	vec_for_each(node, &op->parts[PART_GRAPH_NODE]) {
		long number = rules_block_of_node(profile_string(profile, op->name),
						  profile_string(profile, (*node)->label));

		*table_get(&own, &number, double) += (*node)->sums.total_ns;
	}
	table_for_each(const double, total_ns, &own) {
		struct block *block =
			table_get(blocks, (const long *)table_key(total_ns), struct block);

		block->number = *(const long *)table_key(total_ns);
		block->total_ns += *total_ns;
		if (*total_ns > block->top_ns) {
			block->top_operator = op->name;
			block->top_ns = *total_ns;
		}
	}
}

static int compare_blocks(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: COMPARE(a->number, b->number);
}

static void fill_block(struct field *row, const void *item)
{
	const struct block *block = item;

	put_owned(row, "name",
		  block->number < 0 ? xstrdup("[in no block]")
				    : string_printf("%ld", block->number));
	put_status(row, "status", profile_of(row)->operators.status);
	put_ns(row, "total_ns", block->total_ns);
	put_share(row, "share", block->total_ns / block->all_ns);
	put_string(row, "operator", block->top_operator);
	put_share(row, "operator_share", block->top_ns / block->total_ns);
}

static void put_blocks(struct field *root, const struct profile *profile)
{
	scoped(vec) vec(struct block) sorted = {};
	scoped(table) struct table blocks = {};
	double all_ns = 0;

	vec_for_each(op, &profile->operators.rows)
		add_operator(&blocks, profile, *op);
	table_for_each(const struct block, block, &blocks)
		all_ns += block->total_ns;
	table_for_each(const struct block, block, &blocks)
		vec_push(&sorted, *block)->all_ns = all_ns;
	vec_sort(&sorted, compare_blocks);
	if (sorted.count < MIN_SHOWN_BLOCKS)
		put_absent(root, "blocks", "no operators were seen in a model's numbered blocks");
	else
		measured_by(SOURCE_OPS, put_items(root, "blocks", fill_block,
						  document_copy_vec(root->document, &sorted),
						  sorted.count, sizeof(*sorted.items)));
}

static void describe(struct field *root, const struct profile *profile)
{
	put_parts(root, profile, (double)profile->gauges.generation.tokens);
	put_blocks(root, profile);
}

const struct topic serving_topic = {
	.views = VIEWS({ "token_parts", "A generated token's time, with its share of prompts",
			 "token_parts.*", ARRAY_SIZE(parts),
			 COLUMNS({ "name", "Part" }, { "per_token_ns", "Per token" },
				 { "share", "Share" }, { "sampled_ns", "CPU" }) },
		       { "blocks", "The model by block", "blocks.*", 2,
			 COLUMNS({ "name", "Block" }, { "total_ns", "Total" }, { "share", "Share" },
				 { "operator", "Mostly in" }) }),
	.describe = describe,
};
