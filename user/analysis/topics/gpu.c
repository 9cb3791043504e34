/* What was asked of GPUs. Every time is the host's, but for device_ns, jobs and engines. */
#include "analysis/topics/describe.h"

static void fill_site(struct field *row, const void *item)
{
	put_calls(row, item);
	put_stack(row, ((const struct call_sum *)item)->key);
}

static void fill_operator(struct field *row, const void *item)
{
	put_string(row, "name", ((const struct call_sum *)item)->key);
	put_calls(row, item);
}

static void put_sites(struct field *row, const struct call_group *group)
{
	put_flag(row, "sites_estimated", group->has_scaled_sites);
	if (group->has_scaled_sites)
		row->status = MAX(row->status, STATUS_ESTIMATED);
	put_table(row, "operators", fill_operator, &group->operators);
	put_table(row, "sites", fill_site, &group->sites);
}

static void fill_ioctl(struct field *row, const void *item)
{
	const struct call_group *group = item;

	put_string(row, "device", group->subject);
	put_string(row, "name", group->name);
	put_calls(row, &group->sum);
	put_sites(row, group);
}

static void fill_fences(struct field *row, const void *item)
{
	const struct call_group *group = item;

	put_string(row, "device", group->subject);
	put_count(row, "count", group->sum.calls);
	put_ns(row, "total_ns", group->sum.total_ns);
	put_ns(row, "max_ns", group->sum.max_ns);
}

static void fill_kernel(struct field *row, const void *item)
{
	const struct call_group *group = item;
	const struct call_sum *run = call_group_part(group, false),
			      *captured = call_group_part(group, true);
	const struct gpu_kernel *timed =
		device_time_kernel(&profile_of(row)->device_time, GPU_KERNEL, group->subject);
	bool is_probed = group->sum.calls;

	put_string(row, "name", group->subject);
	put_count(row, "launches", IF_KNOWN(is_probed, run->calls - run->errors));
	put_count(row, "captured", IF_KNOWN(is_probed, captured->calls - captured->errors));
	put_count(row, "errors", IF_KNOWN(is_probed, group->sum.errors));
	put_ns(row, "host_ns", IF_KNOWN(is_probed, group->sum.total_ns));
	put_ns(row, "device_ns", IF_KNOWN(timed, timed->device_ns))->status =
		status_of(row, SOURCE_DEVICE_TIME);
	put_count(row, "runs", IF_KNOWN(timed, timed->runs))->status =
		status_of(row, SOURCE_DEVICE_TIME);
	put_sites(row, group);
}

/* The kernels that probes saw launched, and then those that only CUPTI knows. */
static void put_kernels(struct field *gpu, const struct profile *profile)
{
	scoped(table) struct table named = {};
	scoped(vec) vec(struct call_group) groups = {};
	struct field *kernels;

	vec_reserve(&groups, profile->calls.groups[CALLS_LAUNCH].count);
	vec_for_each(group, &profile->calls.groups[CALLS_LAUNCH])
		table_get(&named, &vec_push(&groups, **group)->subject, bool);
	vec_for_each(kernel, &profile->device_time.kernels) {
		if ((*kernel)->work == GPU_KERNEL && !table_find(&named, &(*kernel)->name))
			vec_push(&groups, { .subject = (*kernel)->name });
	}
	kernels = put_items(gpu, "kernels", fill_kernel, document_copy_vec(gpu->document, &groups),
			    groups.count, sizeof(*groups.items));
	measured_by(profile_measured(profile, SOURCE_CUDA) || !groups.count ? SOURCE_CUDA
									    : SOURCE_DEVICE_TIME,
		    kernels);
}

/* The part's key is the number of bits in the sizes of its copies. */
static void fill_copy_size(struct field *row, const void *item)
{
	const struct call_sum *part = item;

	put_bytes(row, "from_bytes", part->key ? 1ULL << (part->key - 1) % 64 : 0);
	put_bytes(row, "below_bytes",
		  IF_KNOWN(!part->unsized && part->key < 64, 1ULL << part->key));
	put_sized_calls(row, part);
}

static void fill_copies(struct field *row, const void *item)
{
	const struct call_group *group = item;

	put_string(row, "direction", group->subject);
	put_sized_calls(row, &group->sum);
	put_table(row, "by_size", fill_copy_size, &group->parts)->is_ranked = false;
	put_sites(row, group);
}

struct call_list {
	const char *key;
	row_filler *fill;
	const char *name; /* in the table of all calls, or NULL if it is not there */
	enum call_kind kind;
	uint16_t summary_rows;
	bool has_bytes;
};

static void fill_function(struct field *row, const void *item)
{
	const struct call_group *group = item;
	const struct call_list *list = row->context;

	put_string(row, "name", group->name);
	if (list->kind == CALLS_BLAS) {
		put_string(row, "shape", group->subject);
		put_count(row, "flops", IF_KNOWN(!group->sum.unsized, group->sum.flops));
	}
	(list->has_bytes ? put_sized_calls : put_calls)(row, &group->sum);
	put_sites(row, group);
}

static const struct call_list call_lists[] = {
	{ "kernels", NULL, "launch", CALLS_LAUNCH, 3 },
	{ "copies", fill_copies, "copy", CALLS_COPY, 2, true },
	{ "syncs", fill_function, "sync", CALLS_SYNC, 1 },
	{ "memory_calls", fill_function, "memory", CALLS_MEMORY, 0, true },
	{ "blas", fill_function, "blas", CALLS_BLAS, 1 },
	{ "collectives", fill_function, "collective", CALLS_COLLECTIVE, 1, true },
	{ "fence_waits", fill_fences, "fence_wait", CALLS_FENCE_WAIT, 1 },
	{ "ioctls", fill_ioctl, "ioctl", CALLS_IOCTL, 1 },
	{ "jobs", fill_fences, NULL, CALLS_JOB },
	{ "queued_jobs", fill_fences, NULL, CALLS_JOB_QUEUED },
};

/* Whether the group's first site has over half of the time of all waits, in any function. */
static bool has_most_waiting(const struct profile *profile, const struct call_group *group)
{
	return group->sites.count &&
	       group->sites.items[0].total_ns > profile->calls.totals[CALLS_SYNC].total_ns / 2;
}

/* A row of the one table in which people see calls of every kind. */
static void fill_call(struct field *row, const void *item)
{
	const struct call_group *group = item;
	const struct call_list *list = row->context;

	put_text(row, "kind", list->name);
	put_string(row, "name", group->name);
	put_string(row, "subject", group->subject);
	put_calls(row, &group->sum);
	put_bytes(row, "bytes", IF_KNOWN(list->has_bytes && !group->sum.unsized, group->sum.bytes));
	put_stack(row, group->sites.count ? group->sites.items[0].key : 0);
	if (group->sites.count && (list->kind == CALLS_SYNC || list->kind == CALLS_COPY))
		put_label(row, "waiter", label_gpu_wait, group->sites.items[0].key);
	else
		put_text(row, "waiter", NULL);
	if (list->kind == CALLS_SYNC && has_most_waiting(profile_of(row), group))
		put_label(row, "main_waiter", label_gpu_wait, group->sites.items[0].key);
	else
		put_text(row, "main_waiter", NULL);
	demote_if(row, FOR_PEOPLE, row->index >= list->summary_rows);
}

static void fill_engine(struct field *row, const void *item)
{
	const struct reading *busy = item;

	put_string(row, "name", busy->name);
	put_ns(row, "busy_ns", busy->total);
}

static void fill_device(struct field *row, const void *item)
{
	const struct reading *used = item;
	const struct reading *busy =
		readings_beside(&profile_of(row)->readings, used, QUANTITY_GPU_BUSY_PERCENT);

	put_string(row, "name", used->name);
	put_share(row, "mean_utilization", reading_mean(busy) / 100);
	put_share(row, "max_utilization", IF_KNOWN(busy, RATIO(busy->most, 100)));
	put_bytes(row, "max_used_bytes", used->most);
}

static void describe(struct field *root, const struct profile *profile)
{
	struct field *gpu = put_group(root, "gpu"), *calls = for_views(put_group(gpu, "calls"));
	struct field *engines;

	put_status(gpu, "driver_status", status_of(gpu, SOURCE_GPU));
	engines = put_readings(gpu, "engines", QUANTITY_ENGINE_BUSY_NS, fill_engine);
	engines->is_null = !readings_greatest(&profile->readings, QUANTITY_ENGINE_BUSY_NS);
	put_status(gpu, "cuda_status", status_of(gpu, SOURCE_CUDA));
	measured_by(SOURCE_CUDA,
		    put_ns(gpu, "sync_ns", profile->calls.totals[CALLS_SYNC].total_ns));
	for (const struct call_list *list = call_lists; list < call_lists + ARRAY_SIZE(call_lists);
	     list++) {
		enum source_id source = list->kind < CALLS_LAUNCH ? SOURCE_GPU : SOURCE_CUDA;

		gpu->context = calls->context = list;
		if (list->kind == CALLS_LAUNCH)
			put_kernels(gpu, profile);
		else
			measured_by(source, put_table(gpu, list->key, list->fill,
						      &profile->calls.groups[list->kind]));
		if (list->name)
			measured_by(source, put_table(calls, list->name, fill_call,
						      &profile->calls.groups[list->kind]));
	}
	measured_by(SOURCE_NVML,
		    put_readings(gpu, "devices", QUANTITY_GPU_USED_BYTES, fill_device));
	if (!profile_measured(profile, SOURCE_GPU) && !profile_measured(profile, SOURCE_CUDA) &&
	    !profile_measured(profile, SOURCE_DEVICE_TIME) &&
	    !profile_measured(profile, SOURCE_NVML))
		field_set_absent(gpu, "no process was seen to use a GPU");
}

const struct topic gpu_topic = {
	"GPU",
	VIEWS({ "gpu", "GPU calls, by time on the host, which is not the device's", "gpu.calls.*.*",
		10,
		COLUMNS({ "kind", "Kind" }, { "name", "Call" }, { "subject", "Of" },
			{ "host_ns", "Host time", .path = "total_ns" }, { "calls", "Calls" },
			{ "errors", "Failed" }, { "bytes", "Bytes" },
			{ "waiter", "Mostly from", DETAIL }),
		.is_never_refused = true },
	      { .rows = "gpu.calls.sync.*",
		.summary_rows = 1,
		.sentence = "The host waits {sync_ns} for the GPU[, mostly in {main_waiter}]" },
	      { "devices", "GPUs, for all that ran on them", "gpu.devices.*", 2,
		COLUMNS({ "name", "GPU" }, { "mean_utilization", "Busy" },
			{ "max_utilization", "At most" }, { "max_used_bytes", "Memory used" }) }),
	{ "gpu", "GPU calls, by time on the host", UNIT_NS,
	  MEASURES({ "gpu.calls.*.*", "{kind}[ {name:20000}][ {subject:20000}]", "total_ns",
		     PER_STEP, .is_by_the_second = true }) },
	describe,
};
