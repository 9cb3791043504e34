/* How well each source measured, and what profiling cost. */
#include "analysis/notes.h"
#include "analysis/topics/describe.h"

static void put_source(struct field *row, const struct source_quality *source, bool has_costs)
{
	put_text(row, "name", source_id_name(source->id));
	put_text(row, "status", status_name(source->status));
	put_text(row, "reason", source->reason);
	put_ns(row, "overhead_ns", IF_KNOWN(has_costs, source->overhead_ns));
	put_count(row, "lost_events", IF_KNOWN(has_costs, source->lost_events));
	put_share(row, "rest_share", 1 - profile_coverage(profile_of(row), source->id));
}

/* The share of the CPU time that has its samples. */
static double sampling_accuracy(const struct profile *profile)
{
	uint64_t cpu_ns = profile->tasks.state_ns[THREAD_RUNNING];

	if (!profile_measured(profile, SOURCE_CPU) || !profile_measured(profile, SOURCE_SCHED) ||
	    !cpu_ns)
		return NAN;
	return fmin(RATIO(profile->cpu.sampled_ns, cpu_ns), 1);
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *quality = put_group(root, "quality"), *overhead, *sources, *list;
	scoped(notes) note_vec notes = notes_of(profile);
	/* The recorder writes its costs each second, so a capture that was cut short may have none.
	 */
	bool has_costs = profile->recorder_peak_bytes;

	put_count(quality, "events", profile->events);
	put_count(quality, "lost_events", IF_KNOWN(has_costs, profile->quality.lost_events));
	overhead =
		put_ns(quality, "overhead_ns", IF_KNOWN(has_costs, profile->quality.overhead_ns));
	overhead->status = STATUS_ESTIMATED;
	overhead->headline = "lost to profiling";
	put_share(quality, "slowdown_share", profile_slowdown(profile))->status = STATUS_ESTIMATED;
	put_share(quality, "sampling_accuracy", sampling_accuracy(profile));
	put_ns(quality, "recorder_cpu_ns", IF_KNOWN(has_costs, profile->recorder_cpu_ns));
	put_bytes(quality, "recorder_peak_rss_bytes", NONZERO(profile->recorder_peak_bytes));
	sources = put_list(quality, "sources");
	table_for_each(const struct source_quality, source, &profile->quality.sources)
		put_source(put_row(sources), source, has_costs);
	list = for_views(put_list(quality, "notes"));
	vec_for_each(note, &notes) {
		struct field *row = put_row(list);

		put_text(row, "topic", note->topic);
		put_owned(row, "text", xstrdup(note->text));
		demote_if(row, FOR_PEOPLE, note->is_routine);
	}
}

const struct topic quality_topic = {
	"Quality",
	VIEWS({ NULL, "Quality", "quality.notes.*", 1, .sentence = "{topic}\t{text:2000}",
		.is_whole = true }),
	.describe = describe,
};
