/* The JSON report's `ops`, and what is worked out from operators. */
#include <math.h>

#include "report/json_document.h"

static const char *const kind_names[OP_KINDS] = { "operator", "function", "scope", "autograd" };

/* A whole number with every digit, or null for NAN. */
static cJSON *whole(double value)
{
	return value >= 0 && value < 0x1p63 ? json_count((uint64_t)llround(value))
					    : json_real(value);
}

static cJSON *with_work(cJSON *row, const struct call_sums *sums)
{
	return JSON_EXTEND(row, { "flops", whole(sums->flops) }, { "bytes", whole(sums->bytes) },
			   { "gflops_per_s", json_real(call_sums_rate(sums, sums->flops)) },
			   { "gb_per_s", json_real(call_sums_rate(sums, sums->bytes)) });
}

/* The same as the shape, for a program to read. */
static cJSON *inputs_of(const char *shape)
{
	cJSON *inputs = cJSON_CreateArray();

	for (char *rest; (rest = strchr(shape, '[')); shape = rest + strspn(rest, "] ")) {
		scoped(memory) char *type = xstrndup(shape, rest - shape);
		cJSON *sizes = cJSON_CreateArray();

		for (rest++; *rest >= '0' && *rest <= '9'; rest += *rest == ',')
			cJSON_AddItemToArray(sizes, json_count(strtoull(rest, &rest, 10)));
		cJSON_AddItemToArray(inputs, JSON_OBJECT({ "dtype", cJSON_CreateString(type) },
							 { "sizes", sizes }));
	}
	return inputs;
}

static cJSON *parts_of(const struct document *document, const struct operator_time *row,
		       enum part_kind kind)
{
	cJSON *parts = cJSON_CreateArray();

	for (size_t i = 0; i < rows(document, row->parts[kind].count); i++) {
		const struct operator_part *part = row->parts[kind].items[i];
		cJSON *item = kind == PART_SHAPE
				      ? cJSON_CreateObject()
				      : JSON_OBJECT({ "name", string(document, part->label) });

		if (kind != PART_AUTOGRAD)
			JSON_EXTEND(item, { "shape", string(document, part->shape) });
		if (kind == PART_SHAPE)
			JSON_EXTEND(item, { "inputs", inputs_of(profile_string(document->profile,
									       part->shape)) });
		JSON_EXTEND(item, { "calls", whole(part->sums.calls) },
			    { "total_ns", whole(row->timed_calls ? part->sums.total_ns : NAN) });
		cJSON_AddItemToArray(parts, with_work(item, &part->sums));
	}
	return parts;
}

static cJSON *callers_of(const struct document *document, const struct operator_time *row)
{
	const struct frame *frames = document->profile->dictionary.frames.items;
	cJSON *callers = cJSON_CreateArray();

	for (size_t i = 0; i < rows(document, row->callers.count); i++) {
		const struct operator_caller *caller = &row->callers.items[i];

		cJSON_AddItemToArray(
			callers,
			JSON_EXTEND(frame_of(document, &frames[caller->line]),
				    { "sampled_ns", json_count(caller->sampled_ns) },
				    { "own_line",
				      caller->own_line
					      ? frame_of(document, &frames[caller->own_line])
					      : cJSON_CreateNull() }));
	}
	return callers;
}

static cJSON *head_of(const struct document *document, const struct operator_time *row)
{
	return JSON_OBJECT({ "name", string(document, row->name) },
			   { "status", json_text(status_name(row->status)) },
			   { "reason", string(document, row->reason) });
}

static cJSON *operator_of(const struct document *document, const struct operator_time *row)
{
	bool is_timed = row->timed_calls;
	cJSON *item =
		JSON_EXTEND(head_of(document, row), { "kind", json_text(kind_names[row->kind]) },
			    { "calls", whole(row->sums.calls) },
			    { "counted_calls", json_count(row->counted_calls) },
			    { "timed_calls", json_count(row->timed_calls) },
			    { "total_ns", whole(is_timed ? row->sums.total_ns : NAN) },
			    { "self_ns", whole(is_timed ? row->self_ns : NAN) },
			    { "min_ns", json_count_if(is_timed, row->min_ns) },
			    { "mean_ns", json_count_if(is_timed, row->mean_ns) },
			    { "p50_ns", json_count_if(is_timed, row->p50_ns) },
			    { "p99_ns", json_count_if(is_timed, row->p99_ns) },
			    { "max_ns", json_count_if(is_timed, row->max_ns) },
			    { "derived_status",
			      json_text(status_name(MAX(row->status, row->sums.has_estimates
									     ? STATUS_ESTIMATED
									     : STATUS_EXACT))) });

	return JSON_EXTEND(
		with_work(item, &row->sums),
		{ "work_reason",
		  json_text(operators_work_reason(&document->profile->operators, &row->sums)
				    ?: "") },
		{ "shapes", parts_of(document, row, PART_SHAPE) },
		{ "nodes", parts_of(document, row, PART_GRAPH_NODE) },
		{ "autograd_nodes", parts_of(document, row, PART_AUTOGRAD) },
		{ "python_lines", callers_of(document, row) });
}

static cJSON *totals_of(const struct operators *operators)
{
	struct call_sums sums = { .total_ns = operators->work_ns,
				  .flops = operators->flops ?: NAN,
				  .bytes = operators->bytes ?: NAN,
				  .is_on_device = operators->is_on_device };

	return with_work(JSON_OBJECT({ "status", json_text(status_name(operators->status)) },
				     { "calls", whole(operators->calls) },
				     { "self_ns", whole(operators->self_ns) },
				     { "with_formula_ns", whole(operators->work_ns) }),
			 &sums);
}

static void write_outside(struct document *document)
{
	const struct outside *outside = &document->profile->outside;
	struct json_stream *stream = &document->stream;

	if (!outside->is_known || !profile_measured(document->profile, SOURCE_OPS)) {
		json_put(stream, "outside_ops", cJSON_CreateNull());
		return;
	}
	json_open_object(stream, "outside_ops");
	json_put(stream, "status", status_of(document, SOURCE_CPU));
	json_put(stream, "sampled_ns", json_count(outside->sampled_ns));
	json_put(
		stream, "share",
		json_real((double)outside->sampled_ns / (double)document->profile->cpu.sampled_ns));
	json_open_array(stream, "places");
	for (int i = 0; i < OUTSIDE_KINDS; i++) {
		if (outside->kind_ns[i])
			json_put(stream, NULL,
				 JSON_OBJECT({ "name", json_text(outside_kind_name(i)) },
					     { "sampled_ns", json_count(outside->kind_ns[i]) }));
	}
	json_close(stream);
	json_write_places(document, "functions", &outside->functions);
	json_close(stream);
}

static cJSON *slowest_of(const struct document *document, const struct steps *steps)
{
	cJSON *causes;

	if (!steps->slow_count)
		return cJSON_CreateNull();
	causes = cJSON_CreateArray();
	vec_for_each(difference, &steps->differences)
		cJSON_AddItemToArray(
			causes, JSON_OBJECT({ "kind", json_text(cause_name(difference->cause)) },
					    { "name", string(document, difference->name) },
					    { "extra_ns",
					      whole(difference->slow_ns - difference->median_ns) },
					    { "slowest_ns", whole(difference->slow_ns) },
					    { "median_ns", whole(difference->median_ns) }));
	return JSON_OBJECT({ "count", json_count(steps->slow_count) },
			   { "mean_ns", whole(steps->slow_mean_ns) },
			   { "extra_ns", whole(steps->slow_mean_ns - steps->median_mean_ns) },
			   { "causes", causes });
}

static cJSON *steps_of(const struct document *document)
{
	const struct steps *steps = &document->profile->steps;
	const struct step_set *set = steps->shown;

	if (!set)
		return cJSON_CreateNull();
	return JSON_OBJECT(
		{ "status", json_text(status_name(profile_steps_status(document->profile))) },
		{ "marker", string(document, steps->marker.name) },
		{ "marker_shape", string(document, steps->marker.shape) },
		{ "inferred", cJSON_CreateBool(!steps->wanted) },
		{ "count", json_count(steps->all.count) },
		{ "timed_count", json_count(set->count) }, { "min_ns", json_count(set->min_ns) },
		{ "mean_ns", json_count(set->total_ns / set->count) },
		{ "p50_ns", json_count(percentile_of(set->buckets, 50, set->min_ns, set->max_ns)) },
		{ "p90_ns", json_count(percentile_of(set->buckets, 90, set->min_ns, set->max_ns)) },
		{ "p99_ns", json_count(percentile_of(set->buckets, 99, set->min_ns, set->max_ns)) },
		{ "max_ns", json_count(set->max_ns) }, { "slowest", slowest_of(document, steps) });
}

static cJSON *rate_of(const struct token_rate *rate, bool is_timed)
{
	return JSON_OBJECT({ "batches", json_count(rate->batches) },
			   { "tokens", json_count(rate->tokens) },
			   { "total_ns", json_count(rate->total_ns) },
			   { "tokens_per_s", json_real(is_timed ? token_rate_per_s(rate) : NAN) });
}

static cJSON *tokens_of(const struct document *document)
{
	const struct gauges *gauges = &document->profile->gauges;
	const char *excuse = profile_tokens_excuse(document->profile);

	if (!gauges->prompt.batches && !gauges->generation.batches)
		return cJSON_CreateNull();
	return JSON_OBJECT(
		{ "status", json_text(status_name(profile_tokens_status(document->profile))) },
		{ "reason", json_text(excuse) }, { "prompt", rate_of(&gauges->prompt, !*excuse) },
		{ "generation", rate_of(&gauges->generation, !*excuse) });
}

static void write_counters(struct document *document)
{
	json_open_array(&document->stream, "counters");
	table_for_each(const struct counter, counter, &document->profile->gauges.counters) {
		enum status status = operators_status_of_calls(&document->profile->operators,
							       counter->name, counter->updates);
		cJSON *points = cJSON_CreateArray();

		vec_for_each(point, &counter->points)
			cJSON_AddItemToArray(points,
					     JSON_OBJECT({ "time_ns", json_count(point->time_ns) },
							 { "value", json_real(point->value) }));
		json_put(&document->stream, NULL,
			 JSON_OBJECT({ "name", string(document, counter->name) },
				     { "status", json_text(status_name(status)) },
				     { "updates", json_count(counter->updates) },
				     { "last", json_real(counter->last.value) },
				     { "min", json_real(counter->least) },
				     { "max", json_real(counter->most) }, { "timeline", points }));
	}
	json_close(&document->stream);
}

void json_write_operators(struct document *document)
{
	const struct operators *operators = &document->profile->operators;
	struct json_stream *stream = &document->stream;

	if (has_section(document, "ops", SOURCE_OPS))
		WRITE_ROWS(document, "ops", row, &operators->rows, operator_of(document, *row));
	if (has_section(document, "ops_total", SOURCE_OPS))
		json_put(stream, "ops_total", totals_of(operators));
	write_outside(document);
	json_put(stream, "steps", steps_of(document));
	json_put(stream, "tokens", tokens_of(document));
	if (has_section(document, "instants", SOURCE_OPS))
		WRITE_ROWS(document, "instants", row, &operators->instants,
			   JSON_EXTEND(head_of(document, *row),
				       { "count", whole((*row)->sums.calls) }));
	if (has_section(document, "counters", SOURCE_OPS))
		write_counters(document);
}
