/* --device-time: reads the injected library's ring in each process, and takes its stacks. */
#include <sys/stat.h>

#include "base/proc.h"
#include "probe/usdt.h"
#include "sources/gpu/hooks.h"
#include "sources/gpu/ring_reader.h"
#include "stacks/elf/demangle.h"

#define STACKS_PER_BUDGET_PERCENT 100 /* a second */
/* The library makes its ring as soon as it is loaded. */
#define MAX_SEARCH_NS (5 * NS_PER_S)
#define MAX_STOPPING_NS (2 * NS_PER_S)

struct timed_process {
	struct source *source;
	struct process *process;
	struct ring_reader reader;
	uint64_t searched_until_ns;
	bool is_answered;
	bool is_stopping;
	uint64_t last_correlation;
	uint32_t *names;	 /* strings, by the library's index */
	struct table tids;	 /* ours, by the process's own, if it has a pid namespace */
	int64_t awaited_kernels; /* launched, less those that CUPTI has told of */
	uint64_t unfinished;
	uint64_t counted_dropped;
};

struct device_time_source {
	struct source base;
	struct table timed; /* by process id */
	uint64_t programs;
	uint64_t lost_records;
	bool has_timed;
};

static struct table *timed_of(struct source *source)
{
	return &((struct device_time_source *)source)->timed;
}

static int device_time_load(struct source *source, struct error *err)
{
	return source->context->config->times_device
		       ? 0
		       : source_decline(source, CAVEAT_NO_DEVICE_TIME);
}

static bool is_library(const struct image *image)
{
	return starts_with(image->name, DEVICE_LIBRARY "-");
}

static void device_time_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	scoped(vec) usdt_site_vec sites = usdt_find(image, "opscope");
	struct site_layout layout = placement_of_marker(SITE_ENTRY);

	vec_for_each(site, &sites)
		vec_push(&plan->points[LINKS_STEADY], site->point)->cookie = hooks_cookie(
			source, strcmp(site->name, "gpu_node") == 0 ? HOOK_GPU_NODE : HOOK_GPU_CALL,
			&layout);
}

/* While no process has been timed, that is also why there are no figures. */
static void explain(struct source *source, enum caveat_code reason)
{
	source_caveat(source, CAVEAT_PROCESS_UNTIMED, .cause = reason);
	if (!((struct device_time_source *)source)->has_timed)
		source_set_idle(source, reason);
}

static bool shares_clock(pid_t pid)
{
	scoped(memory) char *path = string_printf("/proc/%d/ns/time", pid);
	struct stat ours, theirs;

	return stat("/proc/self/ns/time", &ours) != 0 || stat(path, &theirs) != 0 ||
	       ours.st_ino == theirs.st_ino;
}

static void search(struct timed_process *timed)
{
	struct source *source = timed->source;
	int result = shares_clock(timed->process->pid)
			     ? ring_reader_open(&timed->reader, timed->process->pid)
			     : -ETIME;

	if (result == -ENOENT && now_ns() < timed->searched_until_ns)
		return;
	timed->searched_until_ns = 0;
	if (result && result != -ECHILD)
		explain(source, result == -EBUSY   ? CAVEAT_RING_TAKEN
				: result == -ETIME ? CAVEAT_OTHER_CLOCK
						   : CAVEAT_NO_RING);
	if (result)
		return;
	timed->names = xcalloc(DEVICE_NAMES, sizeof(*timed->names));
	timed->reader.ring->stack_quota_ns =
		source->mode == MODE_EXACT
			? 0
			: config_quota_ns(source->context->config, STACKS_PER_BUDGET_PERCENT);
	ring_reader_ask(&timed->reader, true);
}

static void device_time_arm(struct source *source, struct process *process,
			    const struct mapping *mapping, enum arming arming)
{
	struct timed_process *timed;

	if (!is_library(mapping->image) || table_find(timed_of(source), &process->id))
		return;
	if (arming == ARMING_MISSED || !hooks_load(source))
		return;
	links_arm(source, process, LINKS_STEADY, mapping->image, arming, false);
	timed = table_get(timed_of(source), &process->id, struct timed_process);
	*timed = (struct timed_process){ source, process,
					 .searched_until_ns = now_ns() + MAX_SEARCH_NS };
}

/* CUPTI's ids have 32 bits, and begin anew in each program. Those in a capture never repeat. */
static uint64_t widen(struct timed_process *timed, uint32_t correlation)
{
	if (!timed->last_correlation)
		timed->last_correlation = ++((struct device_time_source *)timed->source)->programs
						  << 40 |
					  correlation;
	return timed->last_correlation +=
	       (int32_t)(correlation - (uint32_t)timed->last_correlation);
}

/* The main thread's stands for one that has ended before it could be looked up. */
static uint32_t tid_of(struct timed_process *timed, uint32_t own_tid)
{
	pid_t pid = timed->process->pid;
	scoped(vec) id_vec tids = {};
	uint32_t *tid;

	if (timed->reader.ring->pid == (uint32_t)pid)
		return own_tid;
	tid = table_get(&timed->tids, &own_tid, uint32_t);
	if (!*tid)
		tids = proc_list_threads(pid);
	vec_for_each(each, &tids)
		*table_get(&timed->tids, &(uint32_t){ proc_own_tid(pid, (pid_t)*each) }, uint32_t) =
			*each;
	return *tid = *tid ?: (uint32_t)pid;
}

static const char *direction_name(uint8_t direction)
{
	static const char *const names[] = { [1] = "host_to_device",
					     [2] = "device_to_host",
					     [8] = "device_to_device",
					     [9] = "host_to_host",
					     [10] = "peer_to_peer" };

	return direction < ARRAY_SIZE(names) && names[direction] ? names[direction] : "unspecified";
}

/* So that a forged time cannot stretch the recording. */
static bool is_plausible(uint64_t start_ns, uint64_t end_ns)
{
	return start_ns && start_ns <= end_ns && end_ns <= now_ns() + NS_PER_S;
}

static void write_activity(struct timed_process *timed, const struct device_slot *slot)
{
	const typeof(slot->activity) *done = &slot->activity;
	struct source *source = timed->source;
	uint32_t name = slot->work == GPU_KERNEL
				? timed->names[slot->name % DEVICE_NAMES]
				: source_string(source, slot->work == GPU_SET
								? "set"
								: direction_name(done->direction));

	timed->awaited_kernels -= slot->work == GPU_KERNEL && !done->graph_node;
	if (!is_plausible(done->start_ns, done->end_ns)) {
		timed->unfinished += !timed->is_stopping || done->start_ns;
		return;
	}
	source_write(source, RECORD_GPU_ACTIVITY, done->end_ns, timed->process->id,
		     .gpu_activity = { .work = slot->work,
				       .name = name ?: source_string(source, FRAME_UNKNOWN),
				       .device = done->device,
				       .stream = done->stream,
				       .correlation = widen(timed, done->correlation),
				       .duration_ns = done->end_ns - done->start_ns,
				       .flags = done->flags,
				       .bytes = done->bytes,
				       .graph_node = done->graph_node });
}

static void write_slot(void *context, const struct device_slot *slot, const char *text)
{
	struct timed_process *timed = context;
	struct source *source = timed->source;
	uint32_t id = timed->process->id, *name = &timed->names[slot->name % DEVICE_NAMES];
	scoped(memory) char *demangled = slot->type == SLOT_NAME ? demangle(text) : NULL;

	if (demangled) {
		*name = source_string(source, demangled);
	} else if (slot->type == SLOT_ACTIVITY) {
		write_activity(timed, slot);
	} else if (slot->type == SLOT_CALL &&
		   is_plausible(slot->call.start_ns, slot->call.end_ns)) {
		timed->awaited_kernels += slot->work == GPU_KERNEL;
		source_write(source, RECORD_GPU_CALL, slot->call.end_ns, id,
			     .gpu_call = { .tid = tid_of(timed, slot->call.tid),
					   .work = slot->work,
					   .correlation = widen(timed, slot->call.correlation),
					   .duration_ns = slot->call.end_ns - slot->call.start_ns,
					   .flags = slot->call.flags });
	} else if (slot->type == SLOT_GRAPH) {
		source_write(
			source, RECORD_GPU_GRAPH, now_ns(), id,
			.gpu_graph = { .id = slot->graph.id, .original = slot->graph.original });
	} else if (slot->type == SLOT_DEVICE) {
		source_write(
			source, RECORD_GPU_DEVICE, now_ns(), id,
			.gpu_device = { .id = slot->device.id,
					.name = *name,
					.multiprocessors = MAX(slot->device.multiprocessors, 0),
					.clock_khz = MAX(slot->device.clock_khz, 0),
					.memory_clock_khz = MAX(slot->device.memory_clock_khz, 0),
					.bus_bits = MAX(slot->device.bus_bits, 0),
					.capability = MAX(slot->device.major, 0) * 10ULL +
						      MAX(slot->device.minor, 0) });
	}
}

static void take_answer(struct timed_process *timed)
{
	const struct device_ring *ring = timed->reader.ring;
	struct source *source = timed->source;
	uint32_t state = ring->state;

	timed->is_answered = true;
	if (state != DEVICE_TIMING) {
		explain(source, state == DEVICE_NO_CUPTI      ? CAVEAT_NO_CUPTI
				: state == DEVICE_CUPTI_TAKEN ? CAVEAT_CUPTI_TAKEN
							      : CAVEAT_CUPTI_FAILED);
		return;
	}
	((struct device_time_source *)source)->has_timed = true;
	source_set_idle(source, CAVEAT_NONE);
	if (!ring->was_asked_in_time && !timed->process->is_older)
		source_caveat(source, CAVEAT_TIMED_LATE);
}

static void drain(struct timed_process *timed)
{
	struct device_time_source *source = (void *)timed->source;
	uint64_t lost;

	if (!timed->reader.ring)
		return;
	if (!timed->is_answered && !timed->is_stopping && ring_reader_has_answer(&timed->reader))
		take_answer(timed);
	ring_reader_drain(&timed->reader, write_slot, timed);
	lost = take_delta(ring_reader_dropped(&timed->reader), &timed->counted_dropped);
	source->lost_records += lost;
	if (lost)
		source_caveat(timed->source, CAVEAT_LOST_DEVICE_RECORDS);
}

static void device_time_tick(struct source *source, uint64_t time_ns)
{
	table_for_each(struct timed_process, timed, timed_of(source)) {
		if (timed->searched_until_ns)
			search(timed);
		drain(timed);
	}
}

/* CUPTI holds records until it is flushed, which only the process can do. */
static void device_time_prepare_stop(struct source *source)
{
	uint64_t until_ns = now_ns() + MAX_STOPPING_NS;

	table_for_each(struct timed_process, timed, timed_of(source)) {
		drain(timed);
		timed->is_stopping = true;
		if (timed->reader.ring)
			ring_reader_ask(&timed->reader, false);
	}
	table_for_each(struct timed_process, timed, timed_of(source)) {
		while (timed->reader.ring && !ring_reader_has_answer(&timed->reader) &&
		       proc_live_thread(timed->process->pid) && now_ns() < until_ns)
			usleep(1000);
	}
}

static void forget(struct timed_process *timed)
{
	ring_reader_cleanup(&timed->reader);
	free(timed->names);
	table_clear(&timed->tids);
	table_remove(timed_of(timed->source), timed);
}

static void device_time_end_program(struct source *source, struct process *process,
				    uint64_t time_ns)
{
	struct timed_process *timed = table_find(timed_of(source), &process->id);

	if (!timed)
		return;
	drain(timed);
	if (timed->reader.ring && !timed->is_answered)
		explain(source, CAVEAT_NO_ANSWER);
	if (timed->unfinished || (timed->awaited_kernels > 0 && !timed->counted_dropped))
		source_caveat(source, CAVEAT_UNTIMED_KERNELS);
	forget(timed);
}

/* CUDA calls the library through CUPTI, and none of those frames is the program's. */
static uint32_t past_cuda(const struct dictionary *dictionary, uint32_t stack)
{
	for (; dictionary_caller(dictionary, stack); stack = dictionary_caller(dictionary, stack)) {
		const char *module =
			dictionary_string(dictionary, dictionary_top(dictionary, stack)->module);

		if (!starts_with(module, DEVICE_LIBRARY "-") && !starts_with(module, "libcupti") &&
		    !starts_with(module, "libcuda.") && !starts_with(module, "libcudart"))
			break;
	}
	return stack;
}

static void device_time_consume(struct source *source, struct process *process,
				const struct event *event)
{
	const struct hook_event *hook = (const void *)event;
	struct timed_process *timed = event->type == EVENT_GPU_HOOK && hook->kind < HOOK_TENSOR
					      ? table_find(timed_of(source), &process->id)
					      : NULL;
	struct hook_place place;

	if (!timed)
		return;
	place = hooks_place(source, process, hook);
	place.stack = past_cuda(source_dictionary(source), place.stack);
	if (hook->kind == HOOK_GPU_NODE)
		source_write(source, RECORD_GPU_NODE, event->time_ns, process->id,
			     .gpu_node = { .tid = event->tid,
					   .id = hook->arguments[0],
					   .stack = place.stack,
					   .layer = place.layer });
	else
		source_write(source, RECORD_GPU_STACK, event->time_ns, process->id,
			     .gpu_stack = { .correlation = widen(timed, hook->arguments[0]),
					    .stack = place.stack,
					    .period = hook->arguments[1],
					    .layer = place.layer });
}

/* The library keeps its stacks to their quota by itself. */
static struct process_cost device_time_cost(struct source *source, const struct process *process)
{
	return (struct process_cost){ .other_ns = hooks_process_cost_ns(source, process) };
}

static void device_time_flush(struct source *source, uint64_t time_ns)
{
	struct hook_counts counts = hooks_counts(source);

	source_write_cost(source, time_ns, counts.cost_ns,
			  ((struct device_time_source *)source)->lost_records);
	if (counts.lost_stacks)
		source_caveat(source, CAVEAT_LOST_CALL_STACKS);
}

static void device_time_destroy(struct source *source)
{
	table_for_each(struct timed_process, timed, timed_of(source))
		forget(timed);
}

const struct source_ops device_time_ops = {
	.purpose = "the time of kernels and copies on NVIDIA's GPUs, from CUPTI",
	.size_bytes = sizeof(struct device_time_source),
	.idle = CAVEAT_NO_DEVICE_LIBRARY,
	.is_optional = true,
	.needs_uprobes = true,
	.load = device_time_load,
	.prepare_stop = device_time_prepare_stop,
	.plan = device_time_plan,
	.arm = device_time_arm,
	.consume = device_time_consume,
	.tick = device_time_tick,
	.process_cost = device_time_cost,
	.end_program = device_time_end_program,
	.flush = device_time_flush,
	.destroy = device_time_destroy,
};
