#include <bpf/bpf.h>

#include "sources/services.h"

#define LRU_BATCH 128 /* the kernel's LOCAL_FREE_TARGET */
#define RULES_PER_PROCESS 16384
#define MAX_RULES 65536
/* Past so many, a source adds only caveats of kinds that it does not have yet. */
#define MAX_CAVEATS 12

struct dictionary *source_dictionary(const struct source *source)
{
	return &source->services->capture.dictionary;
}

struct code_library *source_library(const struct source *source)
{
	return &source->services->library;
}

struct kernel_types *source_kernel_types(const struct source *source)
{
	return &source->services->kernel_types;
}

struct source *source_peer(const struct source *source, enum source_id id)
{
	struct source *peer = source->services->sources[id];

	return peer->status < STATUS_UNAVAILABLE ? peer : NULL;
}

void source_write_record(struct source *source, const struct record *record)
{
	capture_write(&source->services->capture, record);
}

static uint32_t name_of(const struct source *source)
{
	return source_string(source, source_id_name(source->id));
}

/* If something has gone wrong, its caveats say better than the idle reason why it is idle. */
static void write_status(struct source *source)
{
	source_write(
		source, RECORD_SOURCE, 0, 0,
		.source = { .name = name_of(source),
			    .status = source->idle ? STATUS_UNAVAILABLE : source->status,
			    .idle = source->status < STATUS_PARTIAL ? source->idle : CAVEAT_NONE });
}

static bool has_room_for(const struct source *source, enum caveat_code code)
{
	if (table_count(&source->caveats) < MAX_CAVEATS)
		return true;
	table_for_each(const enum caveat_code, known, &source->caveats) {
		if (*known == code)
			return false;
	}
	return true;
}

void source_add_caveat(struct source *source, const struct caveat *caveat)
{
	struct record record = { .type = RECORD_CAVEAT };
	enum status status = caveat_kind_of(caveat->code)->status;

	if (!has_room_for(source, caveat->code))
		return;
	record.caveat = (typeof(record.caveat)){
		.source = name_of(source),
		.code = caveat->code,
		.cause = caveat->cause,
		.name = source_string(source, caveat->name ?: ""),
		.file = source_string(source, caveat->file ?: ""),
		.message = source_string(source, caveat->message ?: ""),
		.number = caveat->number,
	};
	if (table_find(&source->caveats, &record.caveat))
		return;
	*table_get(&source->caveats, &record.caveat, enum caveat_code) = caveat->code;
	record.caveat.serial = ++source->services->caveat_count;
	source_write_record(source, &record);
	if (status >= STATUS_UNAVAILABLE && !source->failure)
		source->failure = caveat_word(caveat, source->id);
	source->status = MAX(source->status, status);
	write_status(source);
}

int source_decline(struct source *source, enum caveat_code reason)
{
	source_caveat(source, reason);
	return -ENOTSUP;
}

void source_set_idle(struct source *source, enum caveat_code reason)
{
	if (source->idle == reason)
		return;
	source->idle = reason;
	write_status(source);
}

struct source *source_create(enum source_id id, const struct source_context *context,
			     struct source_services *services)
{
	struct source *source = xcalloc(1, MAX(source_registry[id]->size_bytes, sizeof(*source)));

	*source = (struct source){ id, source_registry[id], context, services, .cost_ratio = 1 };
	source->mode =
		context->config->is_left_out[id] ? MODE_OFF : config_mode_of(context->config, id);
	return source;
}

bool source_load(struct source *source)
{
	const char *uprobe_failure = source->context->calibration.uprobe_failure.text;
	const struct source_ops *ops = source->ops;
	struct error err;

	if (source->context->config->is_left_out[source->id])
		source_caveat(source, CAVEAT_LEFT_OUT);
	else if (source->mode == MODE_OFF)
		source_caveat(source, CAVEAT_TURNED_OFF);
	else if (ops->needs_uprobes && *uprobe_failure)
		source_caveat(source, CAVEAT_FAILED, .message = uprobe_failure);
	else if (ops->load && ops->load(source, &err) != 0 && !source->failure)
		source_caveat(source, CAVEAT_FAILED, .message = err.text);
	if (source->failure)
		return false;
	if (ops->idle)
		source->idle = ops->idle;
	if (ops->caveat)
		source_caveat(source, ops->caveat);
	write_status(source);
	return true;
}

void source_set_active(struct source *source, bool active, uint64_t time_ns)
{
	source->is_active = active;
	if (source->bpf_active)
		*source->bpf_active = active;
	cpu_events_switch(&source->events, active);
	if (source->ops->set_active)
		source->ops->set_active(source, active, time_ns);
}

void source_note_older_blocks(struct source *source, bool active, uint64_t time_ns)
{
	table_for_each(struct process, process, &source->context->processes) {
		if (active && process->is_older)
			source_caveat(source, CAVEAT_OLDER_BLOCKS);
	}
}

void source_destroy(struct source *source)
{
	if (source->ops->destroy)
		source->ops->destroy(source);
	cpu_events_cleanup(&source->events);
	bpf_object__destroy_skeleton(source->skeleton);
	free(source->object);
	table_clear(&source->caveats);
	free(source->failure);
	free(source);
}

int source_shared_map(const struct source *source, const char *name)
{
	return services_shared_map(source->services, name);
}

static int resize(struct bpf_object *object, const char *map, uint32_t entries)
{
	return bpf_map__set_max_entries(bpf_object__find_map_by_name(object, map), entries);
}

/* A job has about as many busy processes as CPUs. A rule that is dropped is learnt again. */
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
 * Each CPU takes an LRU map's free entries in batches, and keeps them. With many CPUs, a map that
 * is nearly empty would have none left, and would evict what is in use.
 */
static uint32_t lru_spare_entries(void)
{
	return LRU_BATCH * sysconf(_SC_NPROCESSORS_ONLN);
}

/*
 * Without BPF's own allocator, the kernel refuses a hash map that grows to a perf event's program,
 * and for any other tracing program it logs a warning, on which some hosts are set to panic.
 */
static void fit_maps_to_host(struct bpf_object *object, const struct features *features)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object) {
		if (bpf_map__type(map) == BPF_MAP_TYPE_HASH && !features->has_map_allocator)
			bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
		if (bpf_map__type(map) == BPF_MAP_TYPE_LRU_HASH)
			bpf_map__set_max_entries(map,
						 bpf_map__max_entries(map) + lru_spare_entries());
	}
}

static int share_maps(const struct source *source, struct bpf_object *object)
{
	struct bpf_map *map;

	if (!source->services->first_object)
		return FIRST_OF(resize(object, "shared_scratch", source->host_facts->scratch_slots),
				resize(object, "shared_ring", source->host_facts->ring_bytes),
				resize(object, "shared_rules",
				       rule_count(source->context->config) + lru_spare_entries()));
	bpf_object__for_each_map(map, object) {
		const char *name = bpf_map__name(map);

		if (starts_with(name, "shared_") &&
		    bpf_map__reuse_fd(map, source_shared_map(source, name)))
			return -errno;
	}
	return 0;
}

int source_load_object(struct source *source, struct error *err)
{
	const struct source_context *context = source->context;
	struct source_services *services = source->services;
	struct bpf_object *object = *source->skeleton->obj;
	int result;

	*source->host_facts = (struct host_facts){
		.pid_namespace = context->features.pid_namespace,
		.page_bytes = getpagesize(),
		.ring_bytes = config_ring_bytes(context->config),
		.scratch_slots = scratch_slots(),
		.has_uprobe_multi = context->features.has_uprobe_multi,
		.recorder_pid = getpid(),
		.hook_ns = context->calibration.hook_ns,
		.costs = context->calibration.probes,
		.gpu_majors = context->features.gpu_majors,
	};
	fit_maps_to_host(object, &context->features);
	*source->bpf_active = source->is_active;
	result = FIRST_OF(keeper_prepare_object(&services->keeper, object),
			  share_maps(source, object),
			  kernel_types_select(&services->kernel_types, bpf_object__btf(object)),
			  bpf_object__load_skeleton(source->skeleton));
	if (result) {
		source->bpf_active = NULL;
		return error_set(err, result,
				 "the kernel refused the BPF programs for %s (%s); set "
				 "OPSCOPE_DEBUG=1 to see why",
				 source_id_name(source->id), strerror(-result));
	}
	services->first_object = services->first_object ?: object;
	return 0;
}

bool source_load_object_late(struct source *source)
{
	struct error err;

	if (source_load_object(source, &err) != 0)
		source_caveat(source, CAVEAT_FAILED, .message = err.text);
	kernel_types_release(source_kernel_types(source));
	return source->status < STATUS_UNAVAILABLE;
}

int source_attach_object(struct source *source, struct error *err)
{
	if (bpf_object__attach_skeleton(source->skeleton) != 0)
		return error_set(err, -errno,
				 "cannot attach to the tracepoints for %s: %m; set OPSCOPE_DEBUG=1 "
				 "to see why",
				 source_id_name(source->id));
	return 0;
}

void source_rest_hook(struct bpf_link **link)
{
	bpf_link__destroy(*link);
	*link = NULL;
}

bool source_resume_hooks(struct source *source)
{
	return bpf_object__attach_skeleton(source->skeleton) == 0;
}

tally_vec source_tallies(const struct source *source)
{
	size_t cpus = MAX(libbpf_num_possible_cpus(), 0);
	tally_vec tallies = {};

	if (source->bpf_active &&
	    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(*source->skeleton->obj, "tallies"),
				&(uint32_t){ 0 }, vec_reserve(&tallies, cpus)) == 0)
		tallies.count = cpus;
	return tallies;
}

struct tally source_tally(const struct source *source)
{
	scoped(vec) tally_vec tallies = source_tallies(source);
	struct tally sum = {};

	vec_for_each(tally, &tallies) {
		sum.cost_ns += tally->cost_ns + tally->events * source->event_ns;
		sum.events += tally->events;
	}
	return sum;
}

void source_write_cost(struct source *source, uint64_t time_ns, uint64_t overhead_ns,
		       uint64_t lost_events)
{
	uint64_t spent_ns = take_delta(overhead_ns, &source->overhead_ns);
	uint64_t lost = take_delta(lost_events, &source->lost_events);

	if (spent_ns || lost)
		source_write(source, RECORD_COST, time_ns, 0,
			     .cost = { .source = name_of(source),
				       .overhead_ns = spent_ns,
				       .lost_events = lost });
}

/* Each thread that was attached to has side band events that no other shares. */
void source_count_switches(struct source *source, uint64_t switches, double handover_share)
{
	const struct switch_costs *costs = &source->context->calibration.switches;
	double share = source->context->config->command ? handover_share : 0;

	source->services->switches_cost_ns +=
		(uint64_t)((double)switches *
			   (share * costs->handover_ns + (1 - share) * costs->apart_ns));
}

void source_write_rest(struct source *source, uint32_t process, uint64_t from_ns, uint64_t to_ns)
{
	if (to_ns > from_ns)
		source_write(source, RECORD_REST, to_ns, process,
			     .rest = { name_of(source), to_ns - from_ns });
}

void source_note_phase(struct source *source, struct process *process, uint32_t stack)
{
	uint32_t phases = marker_of_stack(&source->services->phases, stack);

	if (phases & PHASE_LOADING) {
		trend_cleanup(&process->memory.resident);
		trend_cleanup(&process->memory.anonymous);
		process->memory.loaded_ns = now_ns();
	}
	process->memory.is_ending |= phases & PHASE_ENDING;
}
