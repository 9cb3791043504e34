/* Chrome's trace events: the same timeline as Perfetto's, as JSON. Each lane is a thread of its
 * own. */
#include "analysis/notes.h"
#include "report/json_value.h"
#include "report/report.h"

/* Past any tid. */
#define FIRST_TRACK (1 << 23)

struct trace {
	FILE *out;
	const struct profile *profile;
	char **quoted; /* by string */
	uint32_t last_track;
};

static void put(const struct trace *trace, cJSON *event)
{
	scoped(memory) char *text = cJSON_PrintUnformatted(event);

	fprintf(trace->out, ",\n%s", text);
	cJSON_Delete(event);
}

static uint32_t pid_of(const struct process_summary *process)
{
	return report_trace_id(process, process->pid);
}

static cJSON *event_of(const char *phase, const char *name, uint32_t pid, uint32_t tid,
		       uint64_t time_ns)
{
	return JSON_OBJECT({ "ph", json_text(phase) }, { "name", cJSON_CreateString(name) },
			   { "pid", json_count(pid) }, { "tid", json_count(tid) },
			   { "ts", json_real((double)time_ns / NS_PER_US) });
}

static void put_name(const struct trace *trace, const char *what, uint32_t pid, uint32_t tid,
		     const char *name)
{
	put(trace, JSON_EXTEND(event_of("M", what, pid, tid, 0),
			       { "args", JSON_OBJECT({ "name", cJSON_CreateString(name) }) }));
}

static const char *quoted(const struct trace *trace, uint32_t id)
{
	if (!trace->quoted[id]) {
		cJSON *text = cJSON_CreateString(profile_string(trace->profile, id));

		trace->quoted[id] = cJSON_PrintUnformatted(text);
		cJSON_Delete(text);
	}
	return trace->quoted[id];
}

/* There are millions of these, so they are printed and not built. */
static void put_slice(const struct trace *trace, const struct slice *slice, enum lane_kind kind)
{
	uint64_t duration_ns = slice->end_ns - slice->start_ns;
	char place[96];

	snprintf(place, sizeof(place), "\"pid\":%u,\"tid\":%u,\"ts\":%llu.%03llu",
		 pid_of(slice->thread->process), trace->last_track, slice->start_ns / NS_PER_US,
		 slice->start_ns % NS_PER_US);
	fprintf(trace->out, ",\n{\"name\":%s,\"cat\":\"%s\",%s,", quoted(trace, slice->name),
		lane_styles[kind].category, place);
	if (kind == LANE_MEMORY)
		fprintf(trace->out, "\"ph\":\"i\",\"s\":\"t\",\"args\":{\"bytes\":%lu}}",
			slice->weight);
	else
		fprintf(trace->out, "\"ph\":\"X\",\"dur\":%llu.%03llu}", duration_ns / NS_PER_US,
			duration_ns % NS_PER_US);
	if (slice->flow)
		fprintf(trace->out, ",\n{\"name\":\"%s\",\"cat\":\"%s\",%s,\"id\":%u,\"ph\":%s}",
			lane_styles[kind].category, lane_styles[kind].category, place,
			(slice->flow + 1) / 2, slice->flow % 2 ? "\"s\"" : "\"f\",\"bp\":\"e\"");
}

static void put_lane(struct trace *trace, enum lane_kind kind)
{
	const struct lane *lane = &trace->profile->timeline.lanes[kind];

	vec_for_each(slice, &lane->slices) {
		if (slice == lane->slices.items || slice->thread != slice[-1].thread ||
		    slice->row != slice[-1].row) {
			scoped(memory) char *name = string_printf(
				"%s %u: %s",
				profile_string(trace->profile, thread_shown_name(slice->thread)),
				slice->thread->tid, lane_styles[kind].track);

			put_name(trace, "thread_name", pid_of(slice->thread->process),
				 ++trace->last_track,
				 slice->track ? profile_string(trace->profile, slice->track)
					      : name);
		}
		put_slice(trace, slice, kind);
	}
}

static void put_count(const struct trace *trace, const char *name, const char *unit,
		      uint64_t time_ns, double value)
{
	put(trace, JSON_EXTEND(event_of("C", name, 0, 0, time_ns),
			       { "args", JSON_OBJECT({ unit, json_real(value) }) }));
}

static void put_counters(const struct trace *trace)
{
	for (int i = 0; i < POOL_KINDS; i++) {
		scoped(memory) char *name = label_pool(trace->profile, i);

		vec_for_each(point, &profile_level(trace->profile, i)->points) {
			if (point->value != SERIES_GAP)
				put_count(trace, name, "bytes", point->time_ns,
					  (double)point->value);
		}
	}
	table_for_each(const struct counter, counter, &trace->profile->gauges.counters) {
		vec_for_each(point, &counter->points)
			put_count(trace, profile_string(trace->profile, counter->name), "value",
				  point->time_ns, point->value);
	}
}

static int write_chrome(FILE *out, const struct document *document,
			const struct report_options *options, struct error *err)
{
	const struct profile *profile = document->profile;
	struct trace trace = { out, profile,
			       xcalloc(profile->dictionary.strings.count, sizeof(char *)),
			       FIRST_TRACK };
	scoped(notes) note_vec notes = notes_of(profile);

	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_"
	      "name\",\"pid\":0,\"args\":{\"name\":\"opscope\"}}",
	      out);
	vec_for_each(process, &profile->tasks.processes) {
		scoped(memory) char *name = label_task(profile, *process, (*process)->name);

		put_name(&trace, "process_name", pid_of(*process), 0, name);
	}
	vec_for_each(note, &notes) {
		scoped(memory) char *line = concat(note->topic, ": ", note->text, NULL);

		put(&trace,
		    JSON_EXTEND(event_of("i", line, 0, 0,
					 profile->duration_ns / notes.count * (note - notes.items)),
				{ "s", json_text("p") }, { "cat", json_text("note") }));
	}
	put_counters(&trace);
	for (int i = 0; i < LANE_KINDS; i++)
		put_lane(&trace, i);
	fputs("\n]}\n", out);
	for (size_t i = 0; i < profile->dictionary.strings.count; i++)
		free(trace.quoted[i]);
	free(trace.quoted);
	return 0;
}

const struct report_format chrome_format = {
	.name = "chrome", .extension = ".trace.json", .wants_timeline = true, .write = write_chrome
};
