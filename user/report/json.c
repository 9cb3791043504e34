/* The JSON report, which docs/json-format.md describes. */
#include <math.h>

#include "report/json_document.h"
#include "report/layouts.h"

#define SCHEMA 1

static cJSON *timestamp(uint64_t unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_S);
	char text[64];
	struct tm parts;
	size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &parts));

	snprintf(text + length, sizeof(text) - length, ".%06lluZ", unix_ns % NS_PER_S / NS_PER_US);
	return cJSON_CreateString(text);
}

static cJSON *properties(const struct document *document, enum property_section section)
{
	scoped(table) struct table members = {};
	cJSON *object = cJSON_CreateObject();

	vec_for_each(property, &document->profile->properties) {
		const char *key = profile_string(document->profile, property->key);
		const char *value = profile_string(document->profile, property->value);
		cJSON **member;

		if (property->section != section)
			continue;
		member = table_get(&members, &property->key, cJSON *);
		if (!*member)
			*member =
				property->kind == PROPERTY_LIST_ITEM
					? cJSON_AddArrayToObject(object, key)
				: property->kind == PROPERTY_NUMBER
					? cJSON_AddNumberToObject(object, key, strtod(value, NULL))
					: cJSON_AddStringToObject(object, key, value);
		if (cJSON_IsArray(*member))
			cJSON_AddItemToArray(*member, cJSON_CreateString(value));
	}
	return object;
}

static void write_session(struct document *document)
{
	const struct profile *profile = document->profile;
	struct json_stream *stream = &document->stream;

	json_open_object(stream, "session");
	json_put(stream, "id", string(document, profile->id));
	json_put(stream, "start_time", timestamp(profile->start_unix_ns));
	json_put(stream, "end_time", timestamp(profile->start_unix_ns + profile->duration_ns));
	json_put(stream, "duration_ns", json_count(profile->duration_ns));
	json_put(stream, "complete", cJSON_CreateBool(profile_is_complete(profile)));
	json_put(stream, "command", string(document, profile->command));
	json_put(stream, "title", json_text(document->options->title ?: ""));
	json_put(stream, "exit_code", json_count_if(profile->has_exit_code, profile->exit_code));
	json_put(stream, "host", properties(document, PROPERTY_HOST));
	json_put(stream, "config", properties(document, PROPERTY_CONFIG));
	json_open_array(stream, "recordings");
	vec_for_each(origin, &profile->origins)
		json_put(stream, NULL,
			 JSON_OBJECT(
				 { "id", string(document, origin->id) },
				 { "host", string(document, origin->host) },
				 { "offset_ns", json_count(origin->start_ns) },
				 { "duration_ns", json_count(origin->end_ns - origin->start_ns) }));
	json_close(stream);
	json_close(stream);
}

static void write_quality(struct document *document)
{
	const struct profile *profile = document->profile;
	struct json_stream *stream = &document->stream;
	bool has_costs = profile->recorder_peak_bytes;

	json_open_object(stream, "quality");
	json_put(stream, "events", json_count(profile->events));
	json_put(stream, "lost_events", json_count_if(has_costs, profile->quality.lost_events));
	json_put(stream, "overhead_ns", json_count_if(has_costs, profile->quality.overhead_ns));
	json_put(stream, "sampling_accuracy",
		 cJSON_CreateNumber(profile_sampling_accuracy(profile)));
	json_put(stream, "recorder_cpu_ns", json_count_if(has_costs, profile->recorder_cpu_ns));
	json_put(stream, "recorder_peak_rss_bytes",
		 json_count_if(has_costs, profile->recorder_peak_bytes));
	json_open_array(stream, "sources");
	table_for_each(const struct source_quality, source, &profile->quality.sources)
		json_put(stream, NULL,
			 JSON_OBJECT(
				 { "name", json_text(source_id_name(source->id)) },
				 { "status", json_text(status_name(source->status)) },
				 { "reason", json_text(source->reason) },
				 { "overhead_ns", json_count_if(has_costs, source->overhead_ns) },
				 { "lost_events", json_count_if(has_costs, source->lost_events) }));
	json_close(stream);
	json_close(stream);
}

static void write_processes(struct document *document)
{
	const struct tasks *tasks = &document->profile->tasks;

	json_open_array(&document->stream, "processes");
	for (size_t i = 0; i < rows(document, tasks->processes.count); i++) {
		const struct process_summary *process = tasks->processes.items[i];

		json_put(&document->stream, NULL,
			 JSON_OBJECT({ "pid", json_count(process->pid) },
				     { "name", string(document, process->name) },
				     { "command", string(document, process->command) },
				     { "container", string(document, process->container) },
				     { "pod", string(document, process->pod) },
				     { "host", string(document, process->host) },
				     { "rank", json_count_if(process->rank, process->rank - 1) },
				     { "oom_killed", cJSON_CreateBool(process->is_oom_killed) },
				     { "cpu_ns", json_count_if(profile_measured(document->profile,
										SOURCE_SCHED),
							       process->cpu_ns) },
				     { "peak_rss_bytes", json_count_if(process->peak_rss_bytes,
								       process->peak_rss_bytes) }));
	}
	json_close(&document->stream);
}

static void write_containers(struct document *document)
{
	const struct tasks *tasks = &document->profile->tasks;
	bool has_cpu = profile_measured(document->profile, SOURCE_SCHED);

	json_open_array(&document->stream, "containers");
	for (size_t i = 0; i < rows(document, tasks->containers.count); i++) {
		const struct container_summary *row = tasks->containers.items[i];

		json_put(&document->stream, NULL,
			 JSON_OBJECT({ "id", string(document, row->id) },
				     { "processes", json_count(row->processes) },
				     { "cpu_ns", json_count_if(has_cpu, row->cpu_ns) },
				     { "peak_rss_bytes",
				       json_count_if(row->peak_rss_bytes, row->peak_rss_bytes) }));
	}
	json_close(&document->stream);
}

void json_write_places(struct document *document, const char *key, const place_time_vec *places)
{
	json_open_array(&document->stream, key);
	for (size_t i = 0; i < rows(document, places->count); i++) {
		cJSON *row = frame_of(document, &places->items[i].place);

		cJSON_AddItemToObjectCS(row, "self_ns", json_count(places->items[i].self_ns));
		cJSON_AddItemToObjectCS(row, "total_ns", json_count(places->items[i].total_ns));
		cJSON_AddItemToObjectCS(row, "spinning_ns",
					json_count(places->items[i].spinning_ns));
		json_put(&document->stream, NULL, row);
	}
	json_close(&document->stream);
}

static void write_cpu(struct document *document)
{
	const struct cpu_profile *cpu = &document->profile->cpu;
	struct json_stream *stream = &document->stream;

	if (!has_section(document, "cpu", SOURCE_CPU))
		return;
	json_open_object(stream, "cpu");
	json_put(stream, "samples", json_count(cpu->samples));
	json_put(stream, "complete_stack_samples", json_count(cpu->complete_samples));
	json_put(stream, "truncated_stack_samples", json_count(cpu->truncated_samples));
	json_put(stream, "sampled_ns", json_count(cpu->sampled_ns));
	json_put(stream, "rate_hz", cJSON_CreateNumber(round(profile_rate_hz(document->profile))));
	json_write_places(document, "functions", &cpu->functions);
	json_write_places(document, "python_lines", &cpu->python_lines);
	json_close(stream);
}

static int write_json(FILE *out, const struct profile *profile,
		      const struct report_options *options, struct error *err)
{
	scoped(sheet) struct sheet ranks =
		sheet_of(&ranks_sheet, profile, options->top ?: SIZE_MAX);
	size_t frame_count = profile->dictionary.frames.count;
	struct document document = {
		{ out }, profile, options, xcalloc(frame_count, sizeof(char *))
	};

	json_open_object(&document.stream, NULL);
	json_put(&document.stream, "schema", json_count(SCHEMA));
	write_session(&document);
	write_quality(&document);
	json_write_findings(&document);
	write_processes(&document);
	write_containers(&document);
	json_write_sheet(&document.stream, &ranks);
	write_cpu(&document);
	json_write_operators(&document);
	json_write_memory(&document);
	json_write_waits(&document);
	json_write_io(&document);
	json_write_gpu(&document);
	json_write_readings(&document);
	json_close(&document.stream);
	for (size_t i = 0; i < frame_count; i++)
		free(document.frame_texts[i]);
	free(document.frame_texts);
	return 0;
}

const struct report_format json_format = { .name = "json",
					   .extension = ".json",
					   .write = write_json };
