/* Steps, tokens, and what a program says of itself through opscope.h. */
#include "analysis/topics/describe.h"
#include "runtimes/rules.h"

/* With less of the batches' time in the CPU's operators, the work was done elsewhere. */
#define MIN_COMPUTING_SHARE 0.25
#define MIN_PHASE_SHARE 0.005 /* for a summary to name it */

static void fill_cause(struct field *row, const void *item)
{
	static const char *const sentences[CAUSES] = {
		"{extra_ns} in {name}",		 "{extra_ns} sampled in {name}",
		"{extra_ns} collecting garbage", "{extra_ns} blocked",
		"{extra_ns} waiting for a CPU",	 "{extra_ns} in probes",
	};
	const struct step_difference *difference = item;

	put_text(row, "kind", cause_name(difference->cause));
	put_string(row, "name", difference->name);
	put_ns(row, "extra_ns", difference->slow_ns - difference->median_ns);
	put_ns(row, "slowest_ns", difference->slow_ns);
	put_ns(row, "median_ns", difference->median_ns);
	row->sentence = sentences[difference->cause];
	/* Causes overlap, so a list of them would read as a sum that is too great. */
	demote_if(row, FOR_PEOPLE, row->index > 0);
}

static void put_slowest(struct field *slowest, const struct steps *steps)
{
	put_count(slowest, "count", steps->slowest.count);
	put_ns(slowest, "mean_ns", steps->slowest.mean_ns);
	put_ns(slowest, "extra_ns", steps->slowest.mean_ns - steps->slowest.median_mean_ns);
	put_table(slowest, "causes", fill_cause, &steps->slowest.differences)->is_ranked = false;
}

static struct field *put_percentile(struct field *group, const char *key,
				    const struct step_set *set, unsigned int percent)
{
	return put_ns(group, key,
		      percentile_of(set->durations.counts, percent, set->min_ns, set->max_ns));
}

/* They are parts of the critical path, from the first step to the last. */
static void put_phases(struct field *steps, const struct path *path)
{
	struct field *list;
	uint64_t total_ns = 0;

	for (enum phase phase = 0; phase < PHASES; phase++)
		total_ns += path->phase_ns[phase];
	if (!total_ns) {
		put_null(steps, "phases");
		return;
	}
	list = put_list(steps, "phases");
	list->status = MAX(list->status, path->status);
	list->sentence = "{name} {share}";
	for (enum phase phase = 0; phase < PHASES; phase++) {
		struct field *row = put_row(list);

		put_text(row, "name", phase_name(phase));
		put_ns(row, "total_ns", path->phase_ns[phase]);
		put_share(row, "share", RATIO(path->phase_ns[phase], total_ns));
		/* In a program that has no passes, all of it is "other". */
		demote_if(row, FOR_PEOPLE,
			  RATIO(path->phase_ns[phase], total_ns) < MIN_PHASE_SHARE ||
				  path->phase_ns[PHASE_OTHER] == total_ns);
	}
}

/* The marker's name follows these words. */
static const char *word_marker(const struct step_marker *marker)
{
	switch (marker->kind) {
	case STEP_GENERATED_TOKEN:
		return "tokens of generate, seen at";
	case STEP_GRAPH_RUN:
		return "runs of a session, seen at";
	case STEP_WEIGHTS:
		return "passes over the same weights, seen at";
	default:
		return marker->is_whole_step ? "marked by" : "ended by";
	}
}

static void put_steps(struct field *group, const struct profile *profile)
{
	const struct steps *steps = &profile->steps;
	const struct step_set *set = steps->shown;

	put_status(group, "status", profile_steps_status(profile));
	put_string(group, "marker", steps->marker.name);
	put_string(group, "marker_shape", steps->marker.shape);
	put_flag(group, "inferred", !steps->wanted);
	put_text(group, "source", step_source_name(steps->marker.kind));
	for_views(put_text(group, "marked", word_marker(&steps->marker)));
	put_count(group, "count", steps->count)->headline = "steps";
	put_count(group, "timed_count", set->count);
	put_ns(group, "min_ns", set->min_ns);
	put_ns(group, "mean_ns", floor(RATIO(set->total_ns, set->count)));
	put_percentile(group, "p50_ns", set, 50)->headline = "median step";
	put_percentile(group, "p90_ns", set, 90);
	put_percentile(group, "p99_ns", set, 99);
	put_ns(group, "max_ns", set->max_ns);
	if (steps->slowest.count)
		put_slowest(put_group(group, "slowest"), steps);
	else
		put_null(group, "slowest");
	put_phases(group, &profile->path);
}

/* With a GPU, the call that takes a batch returns once it has queued the work. */
static bool are_batches_timed(const struct profile *profile)
{
	double computing_ns = 0;

	vec_for_each(each, &profile->operators.rows) {
		const struct operator_time *op = *each;

		if (rules_is_cpu_operator(profile_string(profile, op->name)))
			computing_ns += op->status == STATUS_PARTIAL ? INFINITY : op->sums.total_ns;
	}
	return computing_ns >= MIN_COMPUTING_SHARE * ((double)profile->gauges.prompt.total_ns +
						      (double)profile->gauges.generation.total_ns);
}

static struct field *put_rate(struct field *group, const struct token_rate *rate, bool is_timed)
{
	put_count(group, "batches", rate->batches + rate->untimed_batches);
	put_count(group, "tokens", rate->tokens + rate->untimed_tokens);
	put_ns(group, "total_ns", rate->total_ns);
	return put_real(group, "tokens_per_s", IF_KNOWN(is_timed, token_rate_per_s(rate)));
}

static void put_rates(struct field *tokens, enum status status, const struct token_rate *prompt,
		      const struct token_rate *generation, bool is_timed)
{
	put_status(tokens, "status", status);
	put_text(
		tokens, "reason",
		is_timed
			? NULL
			: "little of the work was seen on the CPU, so a call's time may not be its "
			  "batch's");
	put_rate(put_group(tokens, "prompt"), prompt, is_timed)->headline =
		"prompt tokens a second";
	put_rate(put_group(tokens, "generation"), generation, is_timed)->headline =
		"generated tokens a second";
}

static void put_tokens(struct field *root, const struct profile *profile)
{
	const struct step_track *decoder = profile->steps.decoder;
	const struct gauges *gauges = &profile->gauges;

	if (gauges->prompt.batches || gauges->generation.batches)
		put_rates(put_group(root, "tokens"),
			  gauges_tokens_status(gauges, &profile->operators), &gauges->prompt,
			  &gauges->generation, are_batches_timed(profile));
	else if (decoder)
		put_rates(put_group(root, "tokens"),
			  decoder->marker.is_cut || profile_source(profile, SOURCE_OPS)->lost_events
				  ? STATUS_PARTIAL
				  : STATUS_ESTIMATED,
			  &decoder->prompt, &decoder->generation, true);
	else
		put_null(root, "tokens");
}

static void fill_instant(struct field *row, const void *item)
{
	const struct operator_time *instant = item;

	put_string(row, "name", instant->name);
	put_status(row, "status", instant->status);
	put_string(row, "reason", instant->reason);
	put_count(row, "count", instant->sums.calls);
}

static void fill_counter_point(struct field *row, const void *item)
{
	const struct counter_point *point = item;

	put_ns(row, "time_ns", point->time_ns);
	put_real(row, "value", point->value);
}

static void put_counter(struct field *row, const struct counter *counter)
{
	put_string(row, "name", counter->name);
	put_status(row, "status",
		   operators_status_of_calls(&profile_of(row)->operators, counter->name,
					     counter->updates));
	put_count(row, "updates", counter->updates);
	put_real(row, "last", counter->last.value);
	put_real(row, "min", counter->least);
	put_real(row, "max", counter->most);
	put_table(row, "timeline", fill_counter_point, &counter->points)->is_ranked = false;
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *counters;

	if (profile->steps.shown)
		put_steps(put_group(root, "steps"), profile);
	else
		put_null(root, "steps");
	put_tokens(root, profile);
	measured_by(SOURCE_OPS,
		    put_table(root, "instants", fill_instant, &profile->operators.instants));
	counters = measured_by(SOURCE_OPS, put_list(root, "counters"));
	if (!counters)
		return;
	table_for_each(const struct counter, counter, &profile->gauges.counters)
		put_counter(put_row(counters), counter);
}

const struct topic steps_topic = {
	"Steps",
	VIEWS({ .rows = "steps",
		.summary_rows = 1,
		.sentence =
			"Steps: {count}, {marked} {marker}; p50 {p50_ns}, p99 {p99_ns}, longest "
			"{max_ns}[\nThe slowest {slowest.count} took {slowest.extra_ns} more than "
			"the median[: {slowest.causes}]]" },
	      { .rows = "steps", .summary_rows = 1, .sentence = "Phases: {phases}" },
	      { .rows = "tokens",
		.summary_rows = 1,
		.sentence =
			"Tokens a second[, of prompts: {prompt.tokens_per_s}]"
			"[, generated: {generation.tokens_per_s}][: unknown, as {reason:200}]" },
	      { "instants", "Instants", "instants.*", 3,
		COLUMNS({ "name", "Instant" }, { "count", "Times" }),
		"Instant {name}: {count} time{/s}" },
	      { "counters", "Counters", "counters.*", 3,
		COLUMNS({ "name", "Counter" }, { "updates", "Updates" }, { "last", "Last" },
			{ "min", "Least" }, { "max", "Most" }),
		"Counter {name}: last {last}, from {min} to {max}" }),
	{ "tokens", "Tokens a second", UNIT_REAL,
	  MEASURES({ "tokens.prompt", "prompt", "tokens_per_s" },
		   { "tokens.generation", "generation", "tokens_per_s" }),
	  .is_of_figures = true, .rise = RISE_IS_BETTER },
	describe,
};
