#include "analysis/notes.h"

#include <math.h>

#include "base/text.h"

#define MAX_OOM_NOTES 5
#define MIN_NOTED_SHARE 0.05

/* The routine sources of one status share a note. */
static void add_routine(note_vec *notes, const struct profile *profile, enum status status,
			const char *topic)
{
	char *list = NULL;

	table_for_each(const struct source_quality, source, &profile->quality.sources) {
		if (source->status != status || !quality_is_routine(source))
			continue;
		list = reconcat(list, list ?: "", list ? ", " : "", source_id_name(source->id),
				NULL);
		if (status != STATUS_UNAVAILABLE)
			list = reconcat(list, list, " (", source->reason, ")", NULL);
	}
	if (list)
		vec_push(notes, { topic, list, .is_routine = true });
}

static void add_source(note_vec *notes, const struct profile *profile,
		       const struct source_quality *source)
{
	const char *name = source_id_name(source->id);
	scoped(memory) char *chief = NULL;
	scoped(memory) char *rest = NULL;

	if ((source->status == STATUS_EXACT && !*source->reason) || quality_is_routine(source))
		return;
	quality_split_reason(source, &chief, &rest);
	vec_push(notes, { name, concat(status_name(source->status), ": ", chief,
				       *rest ? " (and more)" : "", NULL) });
	if (*rest)
		vec_push(notes, { name, xstrdup(rest), .is_routine = true });
	if (source->lost_events)
		vec_push(notes, { name,
				  string_printf("%s events were lost",
						figure_count(source->lost_events).text),
				  .is_routine = true });
}

/* The options that it was recorded with which the budget does not limit, or NULL. */
static char *unlimited_options(const struct profile *profile)
{
	static const char *const modes[] = { "ops", "heap", "tensors", "custom", "gpu", "hooks" };
	const char *rate = profile_setting(profile, "frequency");
	char *list = strtoul(rate, NULL, 10) ? concat("-F ", rate, NULL) : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		const char *mode = profile_setting(profile, modes[i]);

		if (*mode && strcmp(mode, "auto") != 0 && strcmp(mode, "off") != 0)
			list = reconcat(list, list ?: "", list ? ", --" : "--", modes[i], " ", mode,
					NULL);
	}
	return list;
}

static void add_cost(note_vec *notes, const struct profile *profile)
{
	double percent = 100 * profile_slowdown(profile);
	double budget_percent = strtod(profile_setting(profile, "budget_percent"), NULL);
	scoped(memory) char *options = unlimited_options(profile);
	/* Only the path shows the waits behind the recorder, and only `sched` counts switches. */
	const char *bound = profile->options.skips_path || !profile_measured(profile, SOURCE_SCHED)
				    ? "at least "
				    : "";
	scoped(memory) char *slowdown =
		isnan(percent) ? xstrdup("")
			       : string_printf(", a slowdown of %s%.1f%%", bound, percent);

	if (!profile->recorder_peak_bytes)
		return;
	vec_push(notes,
		 { "cost", string_printf("about %s in probes and samples%s; the recorder used "
					 "%s of CPU and %s",
					 figure_duration(profile->quality.overhead_ns).text,
					 slowdown, figure_duration(profile->recorder_cpu_ns).text,
					 figure_bytes(profile->recorder_peak_bytes).text) });
	if (options && percent > budget_percent)
		vec_push(notes, { "cost", string_printf("over the budget of %g%%, which does not "
							"limit %s",
							budget_percent, options) });
}

static void add_oom_kills(note_vec *notes, const struct profile *profile)
{
	vec_for_each(each, &profile->tasks.processes) {
		const struct process_summary *process = *each;

		if (process->is_oom_killed && notes->count < MAX_OOM_NOTES)
			vec_push(
				notes,
				{ "OOM",
				  string_printf("%s (%u) was killed for want of memory after %s, "
						"with a peak of %s",
						profile_string(profile, process->name),
						process->pid, figure_duration(process->end_ns).text,
						process->peak_rss_bytes
							? figure_bytes(process->peak_rss_bytes).text
							: "unknown size") });
	}
}

/* Of the operator that took the most time, among those whose formula could not be applied. */
static void add_missing_work(note_vec *notes, const struct profile *profile)
{
	const struct operators *operators = &profile->operators;

	vec_for_each(each, &operators->rows) {
		const struct operator_time *row = *each;

		if (row->kind != OP_OPERATOR || !row->sums.obstacle ||
		    row->self_ns < operators->self_ns * MIN_NOTED_SHARE)
			continue;
		vec_push(notes,
			 { "FLOPs",
			   string_printf("unknown for %s: %s", profile_string(profile, row->name),
					 operators_work_reason(operators, &row->sums)) });
		return;
	}
}

/* That there is none, or else the longest of the points that cannot be right. */
static void add_roofline(note_vec *notes, const struct profile *profile)
{
	if (profile->roofline.reason)
		vec_push(notes, { "roofline", concat("none: ", profile->roofline.reason, NULL) });
	vec_for_each(point, &profile->roofline.points) {
		if (!*point->reason ||
		    point->sums->total_ns < profile->operators.self_ns * MIN_NOTED_SHARE)
			continue;
		vec_push(notes,
			 { "roofline", string_printf("no verdict on %s: %s",
						     profile_string(profile, point->row->name),
						     point->reason) });
		return;
	}
}

note_vec notes_of(const struct profile *profile)
{
	note_vec notes = {};

	if (!profile_is_complete(profile))
		vec_push(&notes,
			 { "capture",
			   string_printf(profile->origins.count > 1 || profile->has_skipped_capture
						 ? "one is %s, so the figures lack some of the %s"
						 : "%s, so the figures cover only its first %s",
					 profile->is_damaged ? "damaged"
							     : "still being written, or cut short",
					 figure_duration(profile->duration_ns).text) });
	add_oom_kills(&notes, profile);
	table_for_each(const struct source_quality, source, &profile->quality.sources)
		add_source(&notes, profile, source);
	add_missing_work(&notes, profile);
	add_roofline(&notes, profile);
	if (profile->steps.wanted && !profile->steps.shown)
		vec_push(&notes, { "steps",
				   string_printf("--step%s '%s' matches nothing that was called%s; "
						 "name a native function, an operator or a scope",
						 profile->steps.is_wanted_end ? "-end" : "",
						 profile->steps.wanted,
						 profile->steps.is_wanted_end ? " twice" : "") });
	if (profile->waits.is_sampled && profile_coverage(profile, SOURCE_SCHED) == 1)
		vec_push(&notes, { "waits",
				   xstrdup("estimated by stack, as short waits were sampled; "
					   "exact by reason and by thread"),
				   .is_routine = true });
	add_routine(&notes, profile, STATUS_ESTIMATED, "estimated");
	add_routine(&notes, profile, STATUS_UNAVAILABLE, "absent");
	add_routine(&notes, profile, STATUS_OFF, "off");
	for (int i = 0; i < LANE_KINDS; i++) {
		const struct lane *lane = &profile->timeline.lanes[i];

		if (lane->omitted)
			vec_push(
				&notes,
				{ "timeline",
				  string_printf("leaves out %s %s under %s; the totals have them",
						figure_count(lane->omitted).text,
						lane_styles[i].contents,
						(i == LANE_MEMORY ? figure_bytes : figure_duration)(
							lane->min_weight)
							.text),
				  .is_routine = true });
	}
	add_cost(&notes, profile);
	return notes;
}

void notes_cleanup(note_vec *notes)
{
	vec_for_each(note, notes)
		free(note->text);
	vec_free(notes);
}
