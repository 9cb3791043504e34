#include "analysis/devices/device_time.h"

#include "analysis/profile.h"

static struct gpu_user *user_of(struct device_time *time, uint64_t process)
{
	struct gpu_user *user = table_get(&time->users, &process, struct gpu_user);

	user->process = process;
	return user;
}

struct gpu_track *device_time_device(struct device_time *time, uint64_t process, uint32_t device)
{
	struct gpu_track *track = table_get(&time->devices_by_id,
					    (&(uint64_t[]){ process, device }), struct gpu_track);

	track->process = process;
	track->device = device;
	return track;
}

static bool is_communication(const char *kernel)
{
	return starts_with(kernel, "nccl") || starts_with(kernel, "nvshmem") ||
	       starts_with(kernel, "deep_ep::");
}

static uint64_t start_of(const struct record *record, uint64_t duration_ns)
{
	return record->time_ns - MIN(duration_ns, record->time_ns);
}

static void add_activity(struct device_time *time, const struct dictionary *dictionary,
			 const struct record *record)
{
	const typeof(record->gpu_activity) *done = &record->gpu_activity;
	struct gpu_kernel *kernel =
		table_get(&time->kernels_by_name, (&(uint32_t[]){ done->work, done->name }),
			  struct gpu_kernel);
	struct gpu_track *stream = table_get(
		&time->streams_by_id,
		(&(uint64_t[]){ record->process, done->device, done->stream }), struct gpu_track);
	uint64_t start_ns = start_of(record, done->duration_ns),
		 duration_ns = record->time_ns - start_ns;

	if (!kernel->runs++) {
		kernel->work = done->work;
		kernel->name = done->name;
		kernel->is_communication =
			is_communication(dictionary_string(dictionary, done->name));
	}
	kernel->device_ns += duration_ns;
	kernel->max_ns = MAX(kernel->max_ns, duration_ns);
	kernel->bytes += done->bytes;
	kernel->pageable_ns += done->flags & GPU_IS_PAGEABLE ? duration_ns : 0;
	time->total_ns += duration_ns;
	*stream = (struct gpu_track){ record->process, done->device, done->stream };
	if (++time->events <= MAX_DEVICE_EVENTS)
		vec_push(&user_of(time, record->process)->activities,
			 { start_ns, record->time_ns, done->correlation, done->graph_node, kernel,
			   stream, .flags = done->flags });
}

static void add_host_event(struct gpu_user *user, const struct call_tree *tree,
			   const struct record *record)
{
	const typeof(record->gpu_call) *call = &record->gpu_call;
	const typeof(record->gpu_stack) *stack = &record->gpu_stack;
	const typeof(record->gpu_node) *node = &record->gpu_node;
	const struct call_node *called =
		record->type == RECORD_SPAN ? call_tree_find(tree, record->span.node) : NULL;

	if (called && called->kind < OP_INSTANT)
		vec_push(&user->spans, { start_of(record, record->span.duration_ns),
					 record->time_ns, called, .tid = record->span.tid });
	else if (record->type == RECORD_GPU_CALL && call->work < GPU_WORKS)
		vec_push(&user->calls, { call->correlation, start_of(record, call->duration_ns),
					 record->time_ns, .tid = call->tid, .work = call->work,
					 .flags = call->flags, .blocks = call->work == GPU_WAIT });
	else if (record->type == RECORD_GPU_STACK)
		vec_push(&user->stacks,
			 { stack->correlation, .layer = stack->layer, .stack = stack->stack,
			   .period = MAX((uint32_t)stack->period, 1) });
	else if (record->type == RECORD_GPU_NODE)
		vec_push(&user->calls, { node->id | IS_GRAPH_NODE, record->time_ns, record->time_ns,
					 .layer = node->layer, .stack = node->stack, .period = 1,
					 .tid = node->tid, .work = GPU_WORKS });
}

void device_time_add(struct device_time *time, const struct call_tree *tree,
		     const struct dictionary *dictionary, const struct record *record)
{
	switch (record->type) {
	case RECORD_GPU_ACTIVITY:
		if (record->gpu_activity.work <= GPU_SET)
			add_activity(time, dictionary, record);
		break;
	case RECORD_GPU_GRAPH:
		*table_get(&user_of(time, record->process)->originals, &record->gpu_graph.id,
			   uint64_t) = record->gpu_graph.original;
		break;
	case RECORD_GPU_DEVICE:
		device_time_device(time, record->process, record->gpu_device.id)->facts =
			record->gpu_device;
		break;
	case RECORD_SPAN:
	case RECORD_GPU_CALL:
	case RECORD_GPU_STACK:
	case RECORD_GPU_NODE:
		if (time->is_wanted && ++time->events <= MAX_DEVICE_EVENTS)
			add_host_event(user_of(time, record->process), tree, record);
		break;
	default:
		break;
	}
}

static int compare_kernels(const void *left, const void *right)
{
	const struct gpu_kernel *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(b->device_ns, a->device_ns) ?: COMPARE(a->name, b->name);
}

static int compare_tracks(const void *left, const void *right)
{
	const struct gpu_track *a = *(void *const *)left, *b = *(void *const *)right;

	return FIRST_OF(COMPARE(a->process, b->process), COMPARE(a->device, b->device),
			COMPARE(a->stream, b->stream));
}

static int compare_activities(const void *left, const void *right)
{
	const struct gpu_activity *a = left, *b = right;

	return FIRST_OF(COMPARE(a->start_ns, b->start_ns), COMPARE(b->end_ns, a->end_ns),
			COMPARE(a->correlation, b->correlation));
}

static int compare_sums(const void *left, const void *right)
{
	const struct device_sum *a = left, *b = right;

	return COMPARE(b->total_ns, a->total_ns) ?: COMPARE(a->key, b->key);
}

device_sum_vec device_sums_list(struct table *sums)
{
	device_sum_vec rows = {};

	table_for_each(const struct device_sum, sum, sums) {
		if (sum->total_ns)
			vec_push(&rows, *sum);
	}
	table_clear(sums);
	vec_sort(&rows, compare_sums);
	return rows;
}

/* A launch is drawn with its first activity, to which a flow leads. A kernel may begin just before
 * the last of its stream has ended, and is then drawn from that end. */
static void draw(const struct gpu_user *user, struct profile *profile)
{
	const struct thread_summary *main_thread = tasks_thread(
		&profile->tasks, user->process, tasks_process(&profile->tasks, user->process)->pid);
	uint32_t launch_name = dictionary_add_string(&profile->dictionary, "launch");

	vec_for_each(activity, &user->activities) {
		struct gpu_call *call = activity->call;
		struct slice work = { main_thread,
				      MIN(MAX(activity->start_ns, activity->stream->drawn_ns),
					  activity->end_ns),
				      activity->end_ns,
				      activity->kernel->name,
				      .row = activity->stream->row,
				      .track = activity->stream->title };

		activity->stream->drawn_ns = MAX(activity->stream->drawn_ns, activity->end_ns);
		if (!call || !call->runs) {
			timeline_add_gpu_work(&profile->timeline, work, NULL);
			continue;
		}
		call->runs = 0;
		timeline_add_gpu_work(
			&profile->timeline, work,
			&(struct slice){ tasks_thread(&profile->tasks, user->process, call->tid),
					 call->start_ns, call->end_ns, launch_name });
	}
}

void device_time_finish(struct device_time *time, struct profile *profile)
{
	table_for_each(const struct gpu_kernel, kernel, &time->kernels_by_name)
		vec_push(&time->kernels, kernel);
	vec_sort(&time->kernels, compare_kernels);
	if (!device_time_is_joined(time))
		return;
	table_for_each(struct gpu_user, user, &time->users)
		vec_sort(&user->activities, compare_activities);
	device_sites_find(time, profile);
	device_idle_find(time, profile);
	table_for_each(struct gpu_track, stream, &time->streams_by_id) {
		scoped(memory) char *title =
			string_printf("GPU %u, stream %u", stream->device, stream->stream);

		stream->title = dictionary_add_string(&profile->dictionary, title);
		vec_push(&time->streams, stream);
		stream->row = time->streams.count;
	}
	table_for_each(const struct gpu_track, device, &time->devices_by_id) {
		if (device->end_ns)
			vec_push(&time->devices, device);
	}
	vec_sort(&time->streams, compare_tracks);
	vec_sort(&time->devices, compare_tracks);
	table_for_each(const struct gpu_user, user, &time->users) {
		if (profile->options.wants_timeline)
			draw(user, profile);
	}
}

const struct gpu_kernel *device_time_kernel(const struct device_time *time, enum gpu_work work,
					    uint32_t name)
{
	return table_find(&time->kernels_by_name, (&(uint32_t[]){ work, name }));
}

const struct device_sum *device_time_of_operator(const struct device_time *time, uint32_t name)
{
	vec_for_each(sum, &time->operators) {
		if (sum->key == name)
			return sum;
	}
	return NULL;
}

void device_time_cleanup(struct device_time *time)
{
	table_for_each(struct gpu_user, user, &time->users) {
		vec_free(&user->calls);
		vec_free(&user->activities);
		vec_free(&user->spans);
		vec_free(&user->stacks);
		vec_free(&user->starved);
		table_clear(&user->originals);
		for (int i = 0; i < RUNNING_KINDS; i++)
			vec_free(&user->running[i]);
	}
	table_for_each(struct gpu_kernel, kernel, &time->kernels_by_name)
		vec_free(&kernel->sample.calls);
	vec_free(&time->kernels);
	vec_free(&time->streams);
	vec_free(&time->devices);
	vec_free(&time->operators);
	vec_free(&time->layers);
	vec_free(&time->lines);
	vec_free(&time->waits);
	vec_free(&time->stacks);
	table_clear(&time->users);
	table_clear(&time->kernels_by_name);
	table_clear(&time->streams_by_id);
	table_clear(&time->devices_by_id);
}
