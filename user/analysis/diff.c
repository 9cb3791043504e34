#include "analysis/diff.h"

#include "analysis/tables/sentence.h"
#include "runtimes/rules.h"

#define MIN_STEPS 5
#define MIN_COVERED_SHARE 0.5 /* of the working time, by steps that the user did not name */
/* A count from windows is an estimate. Layers taken for steps would be off by a half or more. */
#define MAX_COUNT_ERROR 0.25
#define SUMMARY_ROWS 10

struct change {
	const char *name;
	bool is_seen[2]; /* by side, like the next */
	double values[2];
	enum unit unit;
	enum status status;
	char *holder; /* the path of the list or group that it came from */
};

struct tally {
	const struct diff *diff;
	const struct comparison *comparison;
	const struct measure *measure;
	enum diff_side side;
	struct table changes; /* by name */
};

static bool add_row(void *context, const struct field *row)
{
	struct tally *tally = context;
	const struct measure *measure = tally->measure;
	const struct field *value = field_find(row, measure->value);
	bool is_in_list = row->parent->unit == UNIT_LIST;
	scoped(memory) char *name = NULL;
	struct change *change;

	/* A row of 0 says nothing, unless its measure names it outright. */
	if (value &&
	    (value->number != 0 || tally->comparison->is_of_figures || !strchr(measure->name, '{')))
		name = sentence_fill(row, measure->name, &(enum status){ STATUS_EXACT });
	if (!name)
		return true;
	change = table_get_bytes(&tally->changes, name, strlen(name), sizeof(*change));
	if (!change->name)
		*change = (struct change){ table_key(change), .unit = value->unit,
					   .holder = field_path(is_in_list ? row->parent : row) };
	change->is_seen[tally->side] = true;
	change->values[tally->side] +=
		(double)value->number *
		(measure->scaling == PER_STEP ? tally->diff->scales[tally->side] : 1);
	change->status = MAX(change->status, value->status);
	return true;
}

/* What a side lacks is 0 only if that side measured the list in which it would have been. */
static void settle(const struct tally *tally, struct change *change)
{
	for (int side = 0; side < 2; side++) {
		const struct field *holder =
			field_find(tally->diff->sides[side].root, change->holder);

		if (change->is_seen[side])
			continue;
		if (!holder || holder->is_null || tally->comparison->is_of_figures)
			change->values[side] = NAN;
		else
			change->status = MAX(change->status, holder->status);
	}
	if (isnan(change->values[BEFORE] + change->values[AFTER]))
		change->status = STATUS_PARTIAL;
	free(change->holder);
}

static double size_of(const struct change *change)
{
	return fmax(fabs(change->values[AFTER] - change->values[BEFORE]), -1);
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return COMPARE(size_of(b), size_of(a)) ?: strcmp(a->name, b->name);
}

#define CHANGE_COLUMNS(ending)                                                                  \
	COLUMNS({ "name", "Name" }, { "before" ending, "Before" }, { "after" ending, "After" }, \
		{ "change" ending, "Change" }, { "change_share", "By" })

static const struct column *const time_columns = CHANGE_COLUMNS("_ns"),
				  *const memory_columns = CHANGE_COLUMNS("_bytes"),
				  *const other_columns = CHANGE_COLUMNS("");

static void put_change(struct field *row, const struct column *columns, const struct change *change)
{
	double before = change->values[BEFORE], after = change->values[AFTER];

	put_owned(row, "name", xstrdup(change->name));
	put_status(row, "status", change->status);
	put_number(row, columns[1].key, change->unit, before);
	put_number(row, columns[2].key, change->unit, after);
	put_number(row, columns[3].key, change->unit, after - before);
	put_share(row, "change_share", after / before - 1);
}

/* Returns the columns of its rows. */
static const struct column *put_changes(struct field *list, const struct diff *diff,
					const struct comparison *comparison)
{
	const struct column *columns = comparison->unit == UNIT_NS	? time_columns
				       : comparison->unit == UNIT_BYTES ? memory_columns
									: other_columns;
	scoped(vec) vec(struct change) changes = {};
	struct tally tally = { diff, comparison };

	for (tally.measure = comparison->measures; tally.measure->rows; tally.measure++) {
		if (tally.measure->scaling == ONLY_PER_STEP && !diff->is_per_step)
			continue;
		for (tally.side = 0; tally.side < 2; tally.side++)
			field_visit(diff->sides[tally.side].root, tally.measure->rows, add_row,
				    &tally);
	}
	table_for_each(struct change, change, &tally.changes) {
		settle(&tally, change);
		vec_push(&changes, *change);
	}
	list->is_ranked = !comparison->is_of_figures;
	if (list->is_ranked)
		vec_sort(&changes, compare_changes);
	vec_for_each(change, &changes) {
		put_change(put_row(list), columns, change);
		demote_if(list->last, FOR_PEOPLE, comparison->is_minor);
	}
	table_clear(&tally.changes);
	return columns;
}

static void add_comparison(struct diff *diff, const struct comparison *comparison)
{
	struct document *document = &diff->document;
	struct field *list = put_list(document->root, comparison->name);
	scoped(memory) char *rows = concat(comparison->name, ".*", NULL);
	const struct view views[2] = { { comparison->name, comparison->title,
					 document_copy(document, rows, strlen(rows) + 1),
					 comparison->is_minor ? 0 : SUMMARY_ROWS,
					 put_changes(list, diff, comparison),
					 .is_whole = comparison->is_of_figures } };

	vec_push(&document->sections, { comparison->name, comparison->title,
					document_copy(document, views, sizeof(views)) });
}

static void put_side(struct field *group, const struct profile *profile)
{
	put_text(group, "id", profile_string(profile, profile->id));
	put_text(group, "command", profile_string(profile, profile->command));
	put_ns(group, "duration_ns", profile->duration_ns);
	put_flag(group, "complete", profile_is_complete(profile));
	put_count(group, "steps", IF_KNOWN(profile->steps.shown, profile->steps.all.count));
}

static char *word_verdict(const struct diff *diff)
{
	bool is_whole = profile_is_complete(diff->profiles[BEFORE]) &&
			profile_is_complete(diff->profiles[AFTER]);
	scoped(memory) char *memory =
		string_printf(", and peak resident memory by %+.1f%%", 100 * diff->memory_change);

	return string_printf(
		"%s changed by %+.1f%%%s. Times are for %s%s.%s%s",
		diff->is_per_step ? "A step's time" : "The elapsed time", 100 * diff->time_change,
		isnan(diff->memory_change) ? "" : memory,
		diff->is_per_step ? "each step" : "the whole of each recording, as ",
		diff->why_whole ?: "",
		diff->is_arbitrary
			? " Not both are of a whole command, so that is no measure of speed."
			: "",
		is_whole ? "" : " A capture is incomplete.");
}

static const struct view *const verdict_views =
	VIEWS({ .rows = "verdict", .summary_rows = 1, .sentence = "{verdict:500}" });

static void describe_diff(struct diff *diff)
{
	struct document *document = &diff->document;
	const struct topic *quality = topics[TOPIC_quality];

	*document = (struct document){
		"opscope diff",
		diff->sides[AFTER].title,
		"totals",
		.profile = diff->profiles[AFTER],
		.baseline = diff->profiles[BEFORE],
		.scale = diff->scales[AFTER],
		.baseline_scale = diff->scales[BEFORE],
	};
	document_init(document);
	put_side(put_group(document->root, "before"), diff->profiles[BEFORE]);
	put_side(put_group(document->root, "after"), diff->profiles[AFTER]);
	put_flag(document->root, "per_step", diff->is_per_step);
	put_text(document->root, "whole_reason", diff->why_whole);
	put_share(document->root, "time_change_share", diff->time_change);
	put_share(document->root, "memory_change_share", diff->memory_change);
	for_views(put_owned(document->root, "verdict", word_verdict(diff)));
	vec_push(&document->sections, { "verdict", NULL, verdict_views });
	for (int i = 0; i < TOPICS; i++) {
		if (topics[i]->comparison.name)
			add_comparison(diff, &topics[i]->comparison);
	}
	quality->describe(document->root, diff->profiles[AFTER]);
	for_views(document->root->last);
	vec_push(&document->sections,
		 { "quality", "Quality of the later capture", quality->views });
}

static bool has_steps(const struct profile *profile)
{
	return profile->steps.shown && profile->steps.all.count >= MIN_STEPS &&
	       profile_steps_status(profile) < STATUS_PARTIAL;
}

/* Steps that were inferred from their ends number one fewer than there were. */
static double count_steps(const struct profile *profile)
{
	return (double)profile->steps.all.count + (profile->steps.marker.is_whole_step ? 0 : 1);
}

/* A call that merely repeats may mark a layer, and then twice the layers give twice the steps. */
static bool has_true_steps(const struct profile *profile)
{
	if (profile->steps.wanted || profile->steps.marker.is_whole_step)
		return true;
	vec_for_each(op, &profile->operators.rows) {
		if (rules_is_step_operator(profile_string(profile, (*op)->name)) &&
		    fabs((*op)->sums.calls / count_steps(profile) - 1) <= MAX_COUNT_ERROR)
			return true;
	}
	return false;
}

static bool is_covered(const struct profile *profile)
{
	return profile->steps.wanted || (double)profile->steps.all.total_ns >=
						MIN_COVERED_SHARE * (double)profile->path.work_ns;
}

static bool are_whole_commands(const struct diff *diff)
{
	for (int side = 0; side < 2; side++) {
		if (field_find(diff->sides[side].root, "session.exit_code")->is_null ||
		    diff->profiles[side]->options.to_ns)
			return false;
	}
	return true;
}

/* Returns NULL if a step of one side is the same work as a step of the other. */
static const char *why_not_steps(const struct diff *diff)
{
	const struct profile *before = diff->profiles[BEFORE], *after = diff->profiles[AFTER];

	if (!has_steps(before) || !has_steps(after))
		return "a capture has too few steps, or lost some";
	if (!is_covered(before) || !is_covered(after))
		return "steps take less than half of the working time";
	if (has_true_steps(before) && has_true_steps(after))
		return NULL;
	if (strcmp(profile_string(before, before->steps.marker.name),
		   profile_string(after, after->steps.marker.name)) != 0)
		return "their steps were inferred from different calls";
	if (are_whole_commands(diff) && count_steps(before) != count_steps(after))
		return "their inferred steps differ in number, and may be layers";
	return NULL;
}

static double change_of(const struct diff *diff, const char *path)
{
	return RATIO(field_find(diff->sides[AFTER].root, path)->number,
		     field_find(diff->sides[BEFORE].root, path)->number) -
	       1;
}

void diff_make(struct diff *diff, const struct profile *before, const struct profile *after,
	       bool may_use_steps, const char *title)
{
	*diff = (struct diff){ { [BEFORE] = before, [AFTER] = after } };
	describe_profile(&diff->sides[BEFORE], before, title);
	describe_profile(&diff->sides[AFTER], after, title);
	diff->why_whole = may_use_steps ? why_not_steps(diff) : "--whole was given";
	diff->is_per_step = !diff->why_whole;
	diff->is_arbitrary = !diff->is_per_step && !are_whole_commands(diff);
	for (int side = 0; side < 2; side++)
		diff->scales[side] = diff->is_per_step ? 1 / count_steps(diff->profiles[side]) : 1;
	diff->time_change =
		change_of(diff, diff->is_per_step ? "steps.mean_ns" : "session.duration_ns");
	diff->memory_change = change_of(diff, "memory.resident.peak_bytes");
	describe_diff(diff);
}

void diff_cleanup(struct diff *diff)
{
	document_cleanup(&diff->document);
	document_cleanup(&diff->sides[AFTER]);
	document_cleanup(&diff->sides[BEFORE]);
}
