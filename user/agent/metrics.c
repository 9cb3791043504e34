#include "agent/metrics.h"

#include "analysis/findings/findings.h"
#include "base/text.h"

#define MAX_SERIES 5000 /* of each family */
#define MAX_IDLE_CAPTURES 40
#define MAX_LABEL_COLUMNS 200

struct series_value {
	double value;
	uint64_t capture; /* the number of the last capture that updated it */
};

static const struct {
	const char *name;
	const char *help;
} families[FAMILIES] = {
#define METRIC(id, name, help) { name, help },
#include "agent/metrics.def"
};

static bool is_counter(enum family family)
{
	return strstr(families[family].name, "_total");
}

/* Appends name="value" to a list of labels, which it frees, unless the value is empty. */
static char *with_label(char *list, const char *name, const char *value)
{
	scoped(memory) char *shown = text_printable(value, MAX_LABEL_COLUMNS);
	scoped(vec) vec(char) quoted = {};

	if (!*shown)
		return list ?: xstrdup("");
	for (const char *at = shown; *at; at++) {
		if (*at == '"' || *at == '\\')
			vec_push(&quoted, '\\');
		vec_push(&quoted, *at);
	}
	vec_push(&quoted, '\0');
	return reconcat(list, list ?: "", list && *list ? "," : "", name, "=\"", quoted.items, "\"",
			NULL);
}

static void update(struct metrics *metrics, enum family family, const char *labels, double value)
{
	struct table *table = &metrics->series[family];
	struct series_value *series;

	if (table_count(table) >= MAX_SERIES && !table_find_bytes(table, labels, strlen(labels))) {
		family = FAMILY_DROPPED_SERIES;
		table = &metrics->series[family];
		labels = "";
		value = 1;
	}
	series = table_get_bytes(table, labels, strlen(labels), sizeof(*series));
	*series = (struct series_value){ is_counter(family) ? series->value + value : value,
					 metrics->captures };
}

static void update_one(struct metrics *metrics, enum family family, const char *labels,
		       const char *name, const char *text, double value)
{
	scoped(memory) char *all = with_label(xstrdup(labels), name, text);

	update(metrics, family, all, value);
}

void metrics_note(struct metrics *metrics, enum family family, double value)
{
	update(metrics, family, "", value);
}

void metrics_begin_capture(struct metrics *metrics)
{
	metrics->captures++;
	for (enum family family = 0; family < FAMILY_LOST_EVENTS; family++) {
		table_for_each(struct series_value, series, &metrics->series[family]) {
			if (!is_counter(family) ||
			    series->capture + MAX_IDLE_CAPTURES < metrics->captures)
				table_remove(&metrics->series[family], series);
		}
	}
}

static void add_quality(struct metrics *metrics, const struct profile *profile)
{
	table_for_each(const struct source_quality, source, &profile->quality.sources) {
		scoped(memory) char *labels =
			with_label(NULL, "source", source_id_name(source->id));

		update_one(metrics, FAMILY_SOURCE, labels, "status", status_name(source->status),
			   1);
	}
	metrics_note(metrics, FAMILY_LOST_EVENTS, (double)profile->quality.lost_events);
	metrics_note(metrics, FAMILY_OVERHEAD, (double)profile->quality.overhead_ns / NS_PER_S);
	metrics_note(metrics, FAMILY_RECORDER_CPU, (double)profile->recorder_cpu_ns / NS_PER_S);
	metrics_note(metrics, FAMILY_RECORDED, (double)profile->duration_ns / NS_PER_S);
}

static void add_tasks(struct metrics *metrics, const struct profile *profile, const char *labels)
{
	const struct tasks *tasks = &profile->tasks;
	uint64_t unknown_ns = tasks->state_ns[THREAD_BLOCKED];
	double alive = 0, killed = 0;

	vec_for_each(process, &tasks->processes) {
		alive += !(*process)->has_ended;
		killed += (*process)->is_oom_killed;
	}
	update(metrics, FAMILY_PROCESSES, labels, alive);
	update(metrics, FAMILY_OOM_KILLS, labels, killed);
	if (tasks->peak_resident_bytes)
		update(metrics, FAMILY_RESIDENT, labels, (double)tasks->peak_resident_bytes);
	if (!profile_measured(profile, SOURCE_SCHED))
		return;
	update(metrics, FAMILY_CPU, labels, (double)tasks->state_ns[THREAD_RUNNING] / NS_PER_S);
	update(metrics, FAMILY_RUNQUEUE, labels,
	       (double)tasks->state_ns[THREAD_RUNNABLE] / NS_PER_S);
	vec_for_each(sum, &profile->waits.reasons) {
		update_one(metrics, FAMILY_BLOCKED, labels, "reason", wait_reason_name(sum->reason),
			   (double)sum->total_ns / NS_PER_S);
		unknown_ns -= MIN(sum->total_ns, unknown_ns);
	}
	if (profile_coverage(profile, SOURCE_SCHED) < 1)
		update_one(metrics, FAMILY_BLOCKED, labels, "reason", "unknown",
			   (double)unknown_ns / NS_PER_S);
}

void metrics_add_profile(struct metrics *metrics, const struct profile *profile,
			 const struct container_labels *container)
{
	scoped(memory) char *labels =
		with_label(with_label(with_label(NULL, "container", container->id), "namespace",
				      container->namespace),
			   "pod", container->pod);
	scoped(findings) finding_vec findings = findings_of(profile);

	if (!*container->id)
		add_quality(metrics, profile);
	if (!profile->tasks.processes.count)
		return;
	add_tasks(metrics, profile, labels);
	vec_for_each(each, &profile->operators.rows) {
		const char *name = profile_string(profile, (*each)->name);

		if ((*each)->counted_calls)
			update_one(metrics, FAMILY_OPERATOR_CALLS, labels, "operator", name,
				   (*each)->sums.calls);
		if ((*each)->timed_calls || !(*each)->counted_calls)
			update_one(metrics, FAMILY_OPERATOR_TIME, labels, "operator", name,
				   (*each)->self_ns / NS_PER_S);
	}
	for (size_t i = findings.count; i-- > 0;)
		update_one(metrics, FAMILY_FINDING, labels, "type",
			   finding_rules[findings.items[i].type].name, findings.items[i].share);
}

char *metrics_text(const struct metrics *metrics)
{
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	for (enum family family = 0; family < FAMILIES; family++) {
		const char *name = families[family].name;

		if (table_count(&metrics->series[family]))
			fprintf(out, "# HELP opscope_%s %s.\n# TYPE opscope_%s %s\n", name,
				families[family].help, name,
				is_counter(family) ? "counter" : "gauge");
		table_for_each(const struct series_value, series, &metrics->series[family]) {
			const char *labels = table_key(series);

			fprintf(out, *labels ? "opscope_%s{%s} %.15g\n" : "opscope_%s%s %.15g\n",
				name, labels, series->value);
		}
	}
	fclose(out);
	return text;
}

void metrics_cleanup(struct metrics *metrics)
{
	for (int i = 0; i < FAMILIES; i++)
		table_clear(&metrics->series[i]);
}
