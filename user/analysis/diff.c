#include "analysis/diff.h"

#include "analysis/diff_verdict.h"
#include "analysis/recordings/merge.h"
#include "analysis/tables/sentence.h"

#define SUMMARY_ROWS 10
/* Of the time that is compared. A summary leaves out a row that is below this on both sides. */
#define MIN_SHOWN_SHARE 0.005
/* What grew more than this many times is as good as new, and people are shown no percentage. */
#define MAX_SHOWN_GROWTH 100
/* Of a shorter cut, totals by the second can leave much of the steps' part outside. */
#define MIN_CUT_NS (3 * NS_PER_S)

struct change {
	const char *name;
	bool is_seen[2]; /* by side, like the next */
	double values[2];
	enum unit unit;
	enum status status;
	const struct document *sides; /* the two that it came from */
	char *holder;		      /* the path of the list or group that it came from */
};

struct tally {
	const struct diff *diff;
	const struct comparison *comparison;
	const struct measure *measure;
	enum diff_side side;
	struct table changes; /* by name */
};

static const struct document *sides_for(const struct diff *diff, const struct measure *measure)
{
	return measure->scaling == PER_STEP && diff->time.basis == BASIS_STEPS ? diff->step_sides
									       : diff->sides;
}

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
					   .sides = sides_for(tally->diff, measure),
					   .holder = field_path(is_in_list ? row->parent : row) };
	change->is_seen[tally->side] = true;
	change->values[tally->side] +=
		(double)value->number *
		(measure->scaling == PER_STEP ? tally->diff->time.scales[tally->side] : 1);
	change->status = MAX(change->status, value->status);
	if (measure->is_by_the_second && change->sides == tally->diff->step_sides &&
	    tally->diff->step_profiles[tally->side].duration_ns < MIN_CUT_NS)
		change->status = MAX(change->status, STATUS_PARTIAL);
	return true;
}

/* What a side lacks is 0 only if that side measured the list in which it would have been. */
static void settle(const struct tally *tally, struct change *change)
{
	for (int side = 0; side < 2; side++) {
		const struct field *holder = field_find(change->sides[side].root, change->holder);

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
	demote_if(put_share(row, "change_share", after / before - 1), FOR_PROGRAMS,
		  after > MAX_SHOWN_GROWTH * before);
}

static bool is_negligible(const struct diff *diff, const struct comparison *comparison,
			  const struct change *change)
{
	return comparison->unit == UNIT_NS && !comparison->is_of_figures &&
	       fmax(change->values[BEFORE], change->values[AFTER]) <
		       MIN_SHOWN_SHARE * diff->time.least_ns;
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
		if (tally.measure->scaling == ONLY_PER_STEP && diff->time.basis != BASIS_STEPS)
			continue;
		for (tally.side = 0; tally.side < 2; tally.side++)
			field_visit(sides_for(diff, tally.measure)[tally.side].root,
				    tally.measure->rows, add_row, &tally);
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
		demote_if(list->last, FOR_PEOPLE,
			  comparison->is_minor || is_negligible(diff, comparison, change));
	}
	table_clear(&tally.changes);
	return columns;
}

static void add_comparison(struct diff *diff, const struct comparison *comparison)
{
	struct document *document = &diff->document;
	struct field *list = put_list(document->root, comparison->name);
	scoped(memory) char *rows = concat(comparison->name, ".*", NULL);
	const struct view views[2] = {
		{ comparison->name, comparison->title,
		  document_copy(document, rows, strlen(rows) + 1),
		  comparison->is_minor ? 0 : SUMMARY_ROWS, put_changes(list, diff, comparison),
		  .is_whole = comparison->is_of_figures, .rise = comparison->rise }
	};

	vec_push(&document->sections, { comparison->name, comparison->title,
					document_copy(document, views, sizeof(views)) });
}

static void put_side(struct field *group, const struct profile *profile)
{
	put_text(group, "id", profile_string(profile, profile->id));
	put_text(group, "command", profile_string(profile, profile->command));
	put_ns(group, "duration_ns", profile->duration_ns);
	put_flag(group, "complete", profile_is_complete(profile));
	put_count(group, "steps", IF_KNOWN(profile->steps.shown, profile->steps.count));
}

static const struct view *const verdict_views =
	VIEWS({ .rows = "verdict", .summary_rows = 1, .sentence = "{verdict:1200}" });

static void put_time_change(struct field *root, const struct time_change *time)
{
	static const char *const bases[] = { "steps", "work", "elapsed" };
	bool has_noise = time->basis != BASIS_ELAPSED && !time->why_unsound;

	put_flag(root, "per_step", time->basis == BASIS_STEPS);
	put_text(root, "basis", bases[time->basis]);
	put_text(root, "whole_reason", time->why_whole);
	put_share(root, "time_change_share", time->measured);
	put_share(root, "own_change_share", IF_KNOWN(has_noise, time->own.share));
	put_share(root, "noise_share", IF_KNOWN(has_noise, time->own.noise));
	if (has_noise)
		put_flag(root, "within_noise", time_change_is_noise(time));
	else
		put_null(root, "within_noise");
}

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
	};
	for (int side = 0; side < 2 && diff->time.basis == BASIS_STEPS; side++)
		document->per_step[side] = (struct scaled_profile){ &diff->step_profiles[side],
								    diff->time.scales[side] };
	document_init(document);
	put_side(put_group(document->root, "before"), diff->profiles[BEFORE]);
	put_side(put_group(document->root, "after"), diff->profiles[AFTER]);
	put_time_change(document->root, &diff->time);
	put_share(document->root, "memory_change_share", diff->memory_change);
	for_views(put_owned(document->root, "verdict", diff_word_verdict(diff)));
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

static bool are_whole_commands(const struct diff *diff)
{
	for (int side = 0; side < 2; side++) {
		if (field_find(diff->sides[side].root, "session.exit_code")->is_null ||
		    diff->profiles[side]->options.to_ns)
			return false;
	}
	return true;
}

/* One that failed early did less work, which is no gain. */
static bool ended_alike(const struct diff *diff)
{
	return field_find(diff->sides[BEFORE].root, "session.exit_code")->number ==
	       field_find(diff->sides[AFTER].root, "session.exit_code")->number;
}

static double change_of(const struct diff *diff, const char *path)
{
	return RATIO(field_find(diff->sides[AFTER].root, path)->number,
		     field_find(diff->sides[BEFORE].root, path)->number) -
	       1;
}

/* Start-up, and whatever else is before or after the steps, is no part of a step's figures. */
static int load_steps(struct diff *diff, enum diff_side side, struct capture_files *files,
		      struct error *err)
{
	const struct profile *whole = diff->profiles[side];
	struct profile *steps = &diff->step_profiles[side];
	struct profile_options options = whole->options;
	int result;

	options.wants_timeline = false;
	options.to_ns = whole->options.from_ns + whole->steps.to_ns;
	/* A call or a sample that ends just as the first step begins is before it. */
	options.from_ns = whole->options.from_ns + whole->steps.from_ns + 1;
	result = profile_load_files(steps, files, options, err);
	if (result)
		return result;
	if (strcmp(profile_string(whole, whole->id), profile_string(steps, steps->id)) != 0)
		return error_set(err, -ESTALE,
				 "a capture was replaced while it was read; try again");
	describe_profile(&diff->step_sides[side], steps, NULL);
	return 0;
}

int diff_make(struct diff *diff, const struct profile *const profiles[2],
	      struct capture_files *const files[2], bool may_use_steps, const char *title,
	      struct error *err)
{
	*diff = (struct diff){ { profiles[0], profiles[1] } };
	for (int side = 0; side < 2; side++)
		describe_profile(&diff->sides[side], profiles[side], title);
	diff->time = time_change_find(diff->profiles, may_use_steps, are_whole_commands(diff));
	if (diff->time.why_whole && !diff->time.why_unsound && !ended_alike(diff))
		diff->time.why_unsound =
			"the commands ended with different statuses; record two runs that succeed";
	diff->memory_change = change_of(diff, "memory.resident.peak_bytes");
	for (int side = 0; side < 2 && diff->time.basis == BASIS_STEPS; side++) {
		int result = load_steps(diff, side, files[side], err);

		if (result)
			return result;
	}
	describe_diff(diff);
	return 0;
}

void diff_cleanup(struct diff *diff)
{
	document_cleanup(&diff->document);
	for (int side = 0; side < 2; side++) {
		document_cleanup(&diff->sides[side]);
		document_cleanup(&diff->step_sides[side]);
		profile_cleanup(&diff->step_profiles[side]);
	}
}
