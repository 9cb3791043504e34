/* The JSON report's `gpu` and `io`. Every time in them is the host's, but for jobs and engines. */
#include <math.h>

#include "report/json_document.h"

static cJSON *with_calls(cJSON *row, const struct call_sum *sum)
{
	return JSON_EXTEND(row, { "calls", json_count(sum->calls) },
			   { "errors", json_count(sum->errors) },
			   { "total_ns", json_count(sum->total_ns) },
			   { "max_ns", json_count_if(sum->calls, sum->max_ns) });
}

static cJSON *with_bytes(cJSON *row, const struct call_sum *sum)
{
	return JSON_EXTEND(with_calls(row, sum),
			   { "bytes", json_count_if(!sum->unsized, sum->bytes) });
}

static cJSON *with_sites(const struct document *document, cJSON *row,
			 const struct call_group *group)
{
	cJSON *sites = cJSON_CreateArray(), *operators = cJSON_CreateArray();

	for (size_t i = 0; i < rows(document, group->sites.count); i++)
		cJSON_AddItemToArray(
			sites,
			JSON_EXTEND(with_calls(cJSON_CreateObject(), &group->sites.items[i]),
				    { "stack", stack_of(document, group->sites.items[i].key) }));
	for (size_t i = 0; i < rows(document, group->operators.count); i++)
		cJSON_AddItemToArray(
			operators,
			with_calls(JSON_OBJECT({ "name",
						 string(document, group->operators.items[i].key) }),
				   &group->operators.items[i]));
	return JSON_EXTEND(row, { "sites_estimated", cJSON_CreateBool(group->has_scaled_sites) },
			   { "operators", operators }, { "sites", sites });
}

static cJSON *ioctl_of(const struct document *document, const struct call_group *group)
{
	return with_sites(document,
			  with_calls(JSON_OBJECT({ "device", string(document, group->subject) },
						 { "name", string(document, group->name) }),
				     &group->sum),
			  group);
}

static cJSON *fences_of(const struct document *document, const struct call_group *group)
{
	return JSON_OBJECT({ "device", string(document, group->subject) },
			   { "count", json_count(group->sum.calls) },
			   { "total_ns", json_count(group->sum.total_ns) },
			   { "max_ns", json_count(group->sum.max_ns) });
}

static cJSON *kernel_of(const struct document *document, const struct call_group *group)
{
	const struct call_sum *run = call_group_part(group, false),
			      *captured = call_group_part(group, true);

	return with_sites(
		document,
		JSON_OBJECT({ "name", string(document, group->subject) },
			    { "launches", json_count(run->calls - run->errors) },
			    { "captured", json_count(captured->calls - captured->errors) },
			    { "errors", json_count(group->sum.errors) },
			    { "host_ns", json_count(group->sum.total_ns) },
			    { "device_ns", cJSON_CreateNull() }),
		group);
}

static cJSON *copies_of(const struct document *document, const struct call_group *group)
{
	cJSON *sizes = cJSON_CreateArray();

	vec_for_each(part, &group->parts)
		cJSON_AddItemToArray(
			sizes,
			with_bytes(JSON_OBJECT({ "from_bytes",
						 json_count(part->key ? 1ULL << (part->key - 1) % 64
								      : 0) },
					       { "below_bytes",
						 json_count_if(!part->unsized && part->key < 64,
							       1ULL << part->key % 64) }),
				   part));
	return with_sites(document,
			  JSON_EXTEND(with_bytes(JSON_OBJECT({ "direction",
							       string(document, group->subject) }),
						 &group->sum),
				      { "by_size", sizes }),
			  group);
}

static cJSON *entry_point_of(const struct document *document, const struct call_group *group,
			     enum call_kind kind)
{
	cJSON *row = JSON_OBJECT({ "name", string(document, group->name) });

	if (kind == CALLS_BLAS)
		JSON_EXTEND(row, { "shape", string(document, group->subject) },
			    { "flops", json_count_if(!group->sum.unsized, group->sum.flops) });
	return with_sites(document,
			  (kind == CALLS_BLAS || kind == CALLS_SYNC ? with_calls
								    : with_bytes)(row, &group->sum),
			  group);
}

#define WRITE_GROUPS(document, key, source, kind, row)                                             \
	({                                                                                         \
		if (has_section(document, key, source))                                            \
			WRITE_ROWS(document, key, group, &(document)->profile->calls.groups[kind], \
				   row);                                                           \
	})

static void write_engines(struct document *document)
{
	const struct readings *readings = &document->profile->readings;

	if (!readings_greatest(readings, QUANTITY_ENGINE_BUSY_NS)) {
		json_put(&document->stream, "engines", cJSON_CreateNull());
		return;
	}
	WRITE_READINGS(document, "engines", QUANTITY_ENGINE_BUSY_NS,
		       JSON_OBJECT({ "name", string(document, reading->subject) },
				   { "busy_ns", json_count(reading->total) }));
}

static cJSON *device_of(const struct document *document, const struct reading *used)
{
	const struct reading *busy = readings_find(&document->profile->readings,
						   QUANTITY_GPU_BUSY_PERCENT, used->subject);

	return JSON_OBJECT({ "name", string(document, used->subject) },
			   { "mean_utilization", json_real(reading_mean(busy) / 100) },
			   { "max_utilization", json_real(busy ? (double)busy->most / 100 : NAN) },
			   { "max_used_bytes", json_count(used->most) });
}

void json_write_gpu(struct document *document)
{
	const struct profile *profile = document->profile;
	struct json_stream *stream = &document->stream;

	if (!profile_measured(profile, SOURCE_GPU) && !profile_measured(profile, SOURCE_CUDA) &&
	    !profile_measured(profile, SOURCE_NVML)) {
		json_put(stream, "gpu", cJSON_CreateNull());
		return;
	}
	json_open_object(stream, "gpu");
	json_put(stream, "driver_status", status_of(document, SOURCE_GPU));
	json_put(stream, "cuda_status", status_of(document, SOURCE_CUDA));
	WRITE_GROUPS(document, "ioctls", SOURCE_GPU, CALLS_IOCTL, ioctl_of(document, *group));
	WRITE_GROUPS(document, "fence_waits", SOURCE_GPU, CALLS_FENCE_WAIT,
		     fences_of(document, *group));
	WRITE_GROUPS(document, "jobs", SOURCE_GPU, CALLS_JOB, fences_of(document, *group));
	WRITE_GROUPS(document, "queued_jobs", SOURCE_GPU, CALLS_JOB_QUEUED,
		     fences_of(document, *group));
	write_engines(document);
	WRITE_GROUPS(document, "kernels", SOURCE_CUDA, CALLS_LAUNCH, kernel_of(document, *group));
	WRITE_GROUPS(document, "copies", SOURCE_CUDA, CALLS_COPY, copies_of(document, *group));
	json_put(stream, "sync_ns",
		 json_count_if(profile_measured(profile, SOURCE_CUDA),
			       profile->calls.totals[CALLS_SYNC].total_ns));
	WRITE_GROUPS(document, "syncs", SOURCE_CUDA, CALLS_SYNC,
		     entry_point_of(document, *group, CALLS_SYNC));
	WRITE_GROUPS(document, "memory_calls", SOURCE_CUDA, CALLS_MEMORY,
		     entry_point_of(document, *group, CALLS_MEMORY));
	WRITE_GROUPS(document, "blas", SOURCE_CUDA, CALLS_BLAS,
		     entry_point_of(document, *group, CALLS_BLAS));
	WRITE_GROUPS(document, "collectives", SOURCE_CUDA, CALLS_COLLECTIVE,
		     entry_point_of(document, *group, CALLS_COLLECTIVE));
	if (has_section(document, "devices", SOURCE_NVML))
		WRITE_READINGS(document, "devices", QUANTITY_GPU_USED_BYTES,
			       device_of(document, reading));
	json_close(stream);
}

static cJSON *file_of(const struct document *document, const struct call_group *group)
{
	const struct dictionary *dictionary = &document->profile->dictionary;
	const struct call_sum *faults = call_group_operation(group, dictionary, "major_fault");

	return JSON_OBJECT(
		{ "name", string(document, group->subject) },
		{ "type", json_text(file_type_name(group->file_type)) },
		{ "total_ns", json_count(group->sum.total_ns) },
		{ "read", with_bytes(cJSON_CreateObject(),
				     call_group_operation(group, dictionary, "read")) },
		{ "write", with_bytes(cJSON_CreateObject(),
				      call_group_operation(group, dictionary, "write")) },
		{ "sync", with_calls(cJSON_CreateObject(),
				     call_group_operation(group, dictionary, "sync")) },
		{ "major_faults", json_count(faults->calls) },
		{ "major_fault_ns", json_count_if(profile_measured(document->profile, SOURCE_SCHED),
						  faults->total_ns) });
}

void json_write_io(struct document *document)
{
	if (!has_section(document, "io", SOURCE_IO))
		return;
	json_open_object(&document->stream, "io");
	json_put(&document->stream, "status", status_of(document, SOURCE_IO));
	WRITE_GROUPS(document, "files", SOURCE_IO, CALLS_FILE, file_of(document, *group));
	json_close(&document->stream);
}
