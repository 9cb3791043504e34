/* Operators, their shapes, and the CPU time outside them all. */
#include "analysis/topics/describe.h"

/* Below these, a summary leaves it out. */
#define NOTABLE_OUTSIDE_SHARE 0.02
#define NOTABLE_PART_SHARE 0.01
#define NOTABLE_FLOPS 1e6
/* An operator with less of its time to itself only passes its inputs on to another. */
#define WRAPPER_SELF_SHARE 0.2

static const char *const kind_names[OP_KINDS] = { "operator", "function", "scope", "autograd" };

static enum status derived_status(enum status status, const struct call_sums *sums)
{
	return MAX(status, sums->has_estimates ? STATUS_ESTIMATED : STATUS_EXACT);
}

static void put_total(struct field *row, const struct call_sums *sums, bool is_known)
{
	struct field *total = put_ns(row, "total_ns", IF_KNOWN(is_known, sums->total_ns));

	if (sums->has_pooled_time)
		total->status = MAX(total->status, STATUS_ESTIMATED);
}

/* A capture holds a shape as "f32[1,256] f32[256]". */
static void put_inputs(struct field *inputs, const char *shape)
{
	for (char *rest; (rest = strchr(shape, '[')); shape = rest + strspn(rest, "] ")) {
		struct field *input = put_row(inputs), *sizes;

		put_owned(input, "dtype", xstrndup(shape, rest - shape));
		sizes = put_list(input, "sizes");
		for (rest++; *rest >= '0' && *rest <= '9'; rest += *rest == ',')
			put_count(sizes, NULL, strtoull(rest, &rest, 10));
	}
}

/* The context of each kind of part is its operator. */
static void put_part(struct field *row, const struct operator_part *part)
{
	const struct operator_time *op = row->context;

	row->status = op->status;
	put_count(row, "calls", part->sums.calls);
	put_total(row, &part->sums, op->timed_calls);
	row->status = derived_status(op->status, &part->sums);
	put_work(row, &part->sums);
	demote_if(row, FOR_PEOPLE,
		  part->sums.total_ns <= profile_of(row)->operators.self_ns * NOTABLE_PART_SHARE);
}

static void fill_shape(struct field *row, const void *item)
{
	const struct operator_part *part = item;
	const struct operator_time *op = row->context;

	put_string(row, "shape", part->shape);
	put_inputs(put_list(row, "inputs"), profile_string(profile_of(row), part->shape));
	put_part(row, part);
	/* linear, matmul and mm would be three rows for one multiplication. */
	demote_if(row, FOR_PROGRAMS,
		  op->kind == OP_OPERATOR && op->self_ns < op->sums.total_ns * WRAPPER_SELF_SHARE);
}

static void fill_graph_node(struct field *row, const void *item)
{
	const struct operator_part *part = item;

	put_string(row, "name", part->label);
	put_string(row, "shape", part->shape);
	put_part(row, part);
}

static void fill_autograd_node(struct field *row, const void *item)
{
	const struct operator_part *part = item;

	put_string(row, "name", part->label);
	put_part(row, part);
}

static void fill_caller(struct field *row, const void *item)
{
	const struct operator_caller *caller = item;

	row->status = status_of(row, SOURCE_CPU);
	put_frame_members(row, &profile_of(row)->dictionary.frames.items[caller->line]);
	put_ns(row, "sampled_ns", caller->sampled_ns);
	put_frame(row, "own_line", caller->own_line);
}

static void fill_operator(struct field *row, const void *item)
{
	const struct operators *operators = &profile_of(row)->operators;
	const struct operator_time *op = row->context = item;
	const struct layer *layer = layers_of_operator(&profile_of(row)->layers, op);
	bool is_timed = op->timed_calls, has_time = is_timed || !op->counted_calls;
	bool has_histogram = is_timed && op->buckets;

	put_string(row, "name", op->name);
	put_status(row, "status", op->status);
	put_string(row, "reason", op->reason);
	put_text(row, "kind", kind_names[op->kind]);
	put_count(row, "calls", IF_KNOWN(op->counted_calls, op->sums.calls));
	put_count(row, "counted_calls", op->counted_calls);
	put_count(row, "timed_calls", op->timed_calls);
	put_total(row, &op->sums, has_time);
	put_ns(row, "min_ns", IF_KNOWN(has_histogram, op->min_ns));
	put_ns(row, "mean_ns", IF_KNOWN(is_timed, op->mean_ns));
	put_ns(row, "p50_ns", IF_KNOWN(has_histogram, op->p50_ns));
	put_ns(row, "p99_ns", IF_KNOWN(has_histogram, op->p99_ns));
	put_ns(row, "max_ns", IF_KNOWN(has_histogram, op->max_ns));
	put_status(row, "derived_status", derived_status(op->status, &op->sums));
	put_ns(row, "self_ns", IF_KNOWN(has_time, op->self_ns));
	put_share(row, "share", IF_KNOWN(has_time, op->self_ns / operators->self_ns))->status =
		MAX(row->status, operators->sampled_ns ? STATUS_ESTIMATED : STATUS_EXACT);
	put_work(row, &op->sums);
	put_operator_device_ns(row, op->name);
	put_text(row, "work_reason", operators_work_reason(operators, &op->sums));
	put_table(row, "shapes", fill_shape, &op->parts[PART_SHAPE]);
	put_table(row, "nodes", fill_graph_node, &op->parts[PART_GRAPH_NODE]);
	put_table(row, "autograd_nodes", fill_autograd_node, &op->parts[PART_AUTOGRAD]);
	put_string(row, "layer", layer ? layer->name : 0);
	put_table(row, "python_lines", fill_caller, &op->callers);
	demote_if(row, FOR_PROGRAMS, !op->sums.total_ns && op->sums.calls <= 1);
}

static void put_totals(struct field *totals, const struct operators *operators)
{
	struct call_sums sums = { .total_ns = operators->work_ns,
				  .flops = operators->flops ?: NAN,
				  .bytes = operators->bytes ?: NAN,
				  .is_on_device = operators->is_on_device };

	put_status(totals, "status", operators->status);
	put_count(totals, "calls", operators->calls);
	put_count(totals, "operators", operators->rows.count);
	put_ns(totals, "self_ns", operators->self_ns);
	put_ns(totals, "with_formula_ns", operators->work_ns);
	put_work(totals, &sums);
	for_views(put_real(totals, "gflops",
			   IF_KNOWN(sums.flops >= NOTABLE_FLOPS, sums.flops / 1e9)));
	demote_if(totals, FOR_PROGRAMS, !operators->self_ns);
}

static void put_outside(struct field *group, const struct profile *profile)
{
	const struct outside *outside = &profile->outside;
	struct field *places;

	put_status(group, "status", status_of(group, SOURCE_CPU));
	put_ns(group, "sampled_ns", outside->sampled_ns);
	put_share(group, "share", RATIO(outside->sampled_ns, profile->cpu.sampled_ns));
	places = put_list(group, "places");
	places->sentence = "{name} {share}";
	for (int i = 0; i < OUTSIDE_KINDS; i++) {
		double share = RATIO(outside->kind_ns[i], profile->cpu.sampled_ns);
		struct field *row;

		if (!outside->kind_ns[i])
			continue;
		row = put_row(places);
		put_text(row, "name", outside_kind_name(i));
		put_ns(row, "sampled_ns", outside->kind_ns[i]);
		put_share(row, "share", share);
		demote_if(row, FOR_PEOPLE, share < NOTABLE_OUTSIDE_SHARE);
	}
	put_table(group, "functions", fill_place, &outside->functions);
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *totals;

	measured_by(SOURCE_OPS, put_table(root, "ops", fill_operator, &profile->operators.rows));
	totals = measured_by(SOURCE_OPS, put_group(root, "ops_total"));
	if (totals)
		put_totals(totals, &profile->operators);
	if (totals && profile->outside.is_known)
		put_outside(put_group(root, "outside_ops"), profile);
	else
		put_null(root, "outside_ops");
}

const struct topic operators_topic = {
	"Operators",
	VIEWS({ .rows = "ops_total",
		.summary_rows = 1,
		.sentence = "Operators: {calls} call{/s} to {operators} operator{/s} took {self_ns}"
			    "[, with {gflops} GFLOP in formulas]" },
	      { "ops", "Operators", "ops.*", 5,
		COLUMNS({ "name", "Operator" }, { "self_ns", "Self" }, { "share", "Share" },
			{ "total_ns", "Total" }, { "calls", "Calls" }, { "p50_ns", "p50" },
			{ "p99_ns", "p99", DETAIL }, WORK_COLUMNS, { STATUS_COLUMN },
			{ "layer", "Mostly in", DETAIL }) },
	      { "shapes", "Operators by shape", "ops.*.shapes.*", 1,
		COLUMNS({ "name", "Operator" }, { "shape", "Shape" }, { "total_ns", "Total" },
			{ "calls", "Calls" }, WORK_COLUMNS),
		.sort_key = "total_ns" },
	      { "nodes", "Nodes of the graph", "ops.*.nodes.*", 1,
		COLUMNS({ "name", "Node" }, { "shape", "Shape" }, { "total_ns", "Total" },
			{ "calls", "Calls" }, WORK_COLUMNS),
		.sort_key = "total_ns" },
	      { .rows = "outside_ops",
		.summary_rows = 1,
		.sentence = "Outside operators: {share} of CPU time[, with {places}]" }),
	{ "ops", "Operators, by self time", UNIT_NS,
	  MEASURES({ "ops.*", "{name:20000}", "self_ns", PER_STEP }) },
	describe,
};
