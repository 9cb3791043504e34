#include "sources/source.h"

#include <errno.h>
#include <stdarg.h>

#define LRU_BATCH 128 /* the kernel's LOCAL_FREE_TARGET */
#define RULES_PER_PROCESS 16384
#define MAX_RULES 65536

static void write_status(struct source *source)
{
	const char *reason = source->idle_reason && source->status < STATUS_PARTIAL
				     ? source->idle_reason
				     : source->reason;

	source_write(source, RECORD_SOURCE,
		     .source = { source_string(source, source->ops->name),
				 source->idle_reason ? STATUS_UNAVAILABLE : source->status,
				 source_string(source, reason) });
}

void source_caveat(struct source *source, enum status status, const char *format, ...)
{
	size_t used = strlen(source->reason);
	scoped(memory) char *reason = NULL;
	va_list arguments;
	bool fits;

	va_start(arguments, format);
	reason = string_vprintf(format, arguments);
	va_end(arguments);
	fits = used + strlen(reason) + 2 < sizeof(source->reason);
	if (strstr(source->reason, reason) || (!fits && status <= source->status))
		return;
	snprintf(source->reason + used, sizeof(source->reason) - used, "%s%s", used ? ". " : "",
		 reason);
	source->status = MAX(source->status, status);
	write_status(source);
}

void source_set_idle(struct source *source, const char *reason)
{
	if (source->idle_reason == reason)
		return;
	source->idle_reason = reason;
	write_status(source);
}

struct source *source_create(const struct source_ops *ops, struct source_context *context)
{
	struct source *source = xcalloc(1, ops->size_bytes);
	struct error err;

	source->ops = ops;
	source->context = context;
	if (config_leaves_out(context->config, ops->name))
		source_caveat(source, STATUS_OFF, "--without");
	else if (ops->is_off && ops->is_off(context->config))
		source_caveat(source, STATUS_OFF, "--%s off", source_flag(source));
	else if (ops->load && ops->load(source, &err) != 0)
		source_caveat(source, STATUS_UNAVAILABLE, "%s", err.text);
	else
		write_status(source);
	return source;
}

void source_destroy(struct source *source)
{
	if (source->ops->destroy)
		source->ops->destroy(source);
	free(source);
}

int source_shared_map(const struct source_context *context, const char *name)
{
	return bpf_object__find_map_fd_by_name(context->sharing, name);
}

static int resize(struct bpf_object *object, const char *map, uint32_t entries)
{
	return bpf_map__set_max_entries(bpf_object__find_map_by_name(object, map), entries);
}

/* One job's busy processes are about as many as the CPUs. A rule that is dropped is only learnt
 * again. */
static uint32_t rule_count(const struct config *config)
{
	size_t busy = MAX(config->pids.count, (size_t)sysconf(_SC_NPROCESSORS_ONLN));

	return config->is_whole_host || config->cgroup ? MAX_RULES
						       : MIN(busy * RULES_PER_PROCESS, MAX_RULES);
}

/* A CPU's own slots are found by its number, and the numbers of those online can have gaps. */
static uint32_t scratch_slots(void)
{
	scoped(vec) id_vec cpus = proc_online_cpus();

	return SCRATCH_SLOTS_PER_CPU * (cpus.count ? *vec_last(&cpus) + 1 : 1) + SCRATCH_TRIES;
}

/*
 * Without BPF's own allocator, the kernel refuses a hash map that grows to a perf event's program,
 * and for any other tracing program it logs a warning, on which some hosts are set to panic.
 */
static void preallocate_maps(struct bpf_object *object)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		if (bpf_map__type(map) == BPF_MAP_TYPE_HASH)
			bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
	}
}

/*
 * Each CPU takes an LRU map's free entries in batches, and keeps them. With many CPUs, a map that
 * is nearly empty would have none left, and would evict what is in use.
 */
static uint32_t lru_spare_entries(void)
{
	return LRU_BATCH * sysconf(_SC_NPROCESSORS_ONLN);
}

static void widen_lru_maps(struct bpf_object *object)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		if (bpf_map__type(map) == BPF_MAP_TYPE_LRU_HASH)
			bpf_map__set_max_entries(map,
						 bpf_map__max_entries(map) + lru_spare_entries());
	}
}

static int share_maps(const struct source_context *context, struct bpf_object *object,
		      const struct host_facts *host)
{
	struct bpf_map *map;

	if (!context->sharing)
		return FIRST_OF(resize(object, "shared_scratch", host->scratch_slots),
				resize(object, "shared_ring", host->ring_bytes),
				resize(object, "shared_rules",
				       rule_count(context->config) + lru_spare_entries()));
	bpf_object__for_each_map(map, object)
	{
		const char *name = bpf_map__name(map);

		if (starts_with(name, "shared_") &&
		    bpf_map__reuse_fd(map, source_shared_map(context, name)))
			return -errno;
	}
	return 0;
}

int source_load_object(struct source *source, struct bpf_object_skeleton *skeleton,
		       struct host_facts *host, struct error *err)
{
	struct source_context *context = source->context;
	struct bpf_object *object = *skeleton->obj;
	int result;

	*host = (struct host_facts){
		.pid_namespace = context->features.pid_namespace,
		.page_bytes = getpagesize(),
		.ring_bytes = config_ring_bytes(context->config),
		.scratch_slots = scratch_slots(),
		.has_uprobe_multi = context->features.has_uprobe_multi,
		.costs = context->calibration.probes,
		.gpu_majors = context->features.gpu_majors,
	};
	widen_lru_maps(object);
	if (!context->features.has_map_allocator)
		preallocate_maps(object);
	result = FIRST_OF(keeper_prepare_object(&context->keeper, object),
			  share_maps(context, object, host),
			  kernel_types_select(&context->kernel_types, bpf_object__btf(object)),
			  bpf_object__load_skeleton(skeleton));
	if (result)
		return error_set(err, result,
				 "the kernel refused the BPF programs for %s (%s); set "
				 "OPSCOPE_DEBUG=1 to see why",
				 source->ops->name, strerror(-result));
	context->sharing = context->sharing ?: object;
	return 0;
}

void source_write_cost(struct source *source, uint64_t time_ns, uint64_t overhead_ns,
		       uint64_t lost_events)
{
	uint64_t spent_ns = take_delta(overhead_ns, &source->overhead_ns);
	uint64_t lost = take_delta(lost_events, &source->lost_events);

	if (spent_ns || lost)
		source_write(source, RECORD_COST, time_ns,
			     .cost = { source_string(source, source->ops->name), spent_ns, lost });
}

void process_note_phase(struct source_context *context, struct process *process, uint32_t stack)
{
	uint32_t phases = marker_of_stack(&context->phases, stack);

	if (phases & PHASE_LOADING) {
		trend_cleanup(&process->memory.resident);
		process->memory.loaded_ns = now_ns();
	}
	process->memory.is_ending |= phases & PHASE_ENDING;
}
