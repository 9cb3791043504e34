/* CUDA: probes on its entry points. The governor rests the hot ones, and lastly ends the others. */
#include <bpf/bpf.h>

#include "sources/gpu/cuda_calls.h"
#include "sources/gpu/cuda_decoder.h"
#include "sources/gpu/device.h"
#include "sources/probes/site_layouts.h"

#include "cuda.skel.h"

#define REST_NS (3 * NS_PER_S)
/* Probes take a moment to come off, and what they cost meanwhile is not the others' doing. */
#define SETTLING_NS (500 * NS_PER_MS)

enum probe_group_kind {
	GROUP_STEADY,
	GROUP_HOT,
	GROUPS,
};

struct cuda_plan {
	probe_point_vec entries[GROUPS];
};

struct cuda_process {
	struct process *process;
	link_vec entries[GROUPS];    /* one for each image, whose id is 0 while it is off */
	uint64_t stopped_ns[GROUPS]; /* 0 while it is on */
	struct cuda_decoder decoder;
};

struct cuda_source {
	struct source base;
	struct cuda_bpf *bpf; /* NULL until there is something to probe */
	struct call_totals totals;
	struct table plans;  /* by image */
	struct table probed; /* by process id */
};

static int cuda_load(struct source *source, struct error *err)
{
	source_set_idle(source, CAVEAT_NO_CUDA);
	return 0;
}

/* Most hosts never need the program, which is slow to verify. */
static bool has_program(struct cuda_source *cuda)
{
	struct source *source = &cuda->base;
	struct error err;

	if (cuda->bpf || source->status >= STATUS_UNAVAILABLE)
		return source->status < STATUS_UNAVAILABLE;
	cuda->bpf = source_open_object(source, cuda);
	cuda->bpf->rodata->stack_quota_ns =
		config_quota_ns(source->context->config, CALL_STACKS_PER_BUDGET_PERCENT);
	if (source_load_object(source, &err) != 0)
		source_caveat(source, CAVEAT_FAILED, .message = err.text);
	kernel_types_release(source_kernel_types(source));
	return source->status < STATUS_UNAVAILABLE;
}

/* Functions that jump to the same code have sites there in common. */
static void add_point(probe_point_vec *points, struct probe_point point)
{
	vec_for_each(other, points) {
		if (other->offset == point.offset && other->cookie == point.cookie)
			return;
	}
	vec_push(points, point);
}

static void make_plan(struct source *source, struct cuda_plan *plan, struct image *image)
{
	scoped(vec) cuda_function_vec functions = cuda_find_functions(image);
	scoped(function_family) struct function_family family = {};

	/* None is listed as probed: its exits may be off, in another group, when they are needed.
	 */
	if (functions.count)
		function_family_init(&family, image);
	vec_for_each(function, &functions) {
		scoped(placed_function) struct placed_function placed = function_place_in_family(
			&family, &function->symbol, cuda_site_needs(function),
			source->mode == MODE_EXACT);
		enum probe_group_kind group =
			function->cookie.flags & CUDA_IS_HOT ? GROUP_HOT : GROUP_STEADY;

		if (!site_layouts_admit(source, &placed, function->symbol.name, image)) {
			if (group == GROUP_STEADY && function->cookie.flags & CUDA_HAS_STACK)
				device_caveat(source, CAVEAT_UNPROBED_CALLS);
			continue;
		}
		vec_for_each(site, &placed.sites) {
			union cuda_cookie cookie = function->cookie;

			if (!(site->layout.roles & SITE_ENTRY))
				cookie = (union cuda_cookie){ .flags = cookie.flags };
			cookie.layout = site_layout_id(source, &site->layout);
			add_point(&plan->entries[group],
				  (struct probe_point){ site->address + placed.to_file_offset,
							cookie.bits });
		}
	}
}

static void attach(struct cuda_source *cuda, struct cuda_process *probed,
		   enum probe_group_kind group, struct link *link)
{
	const struct cuda_plan *plan = table_find(&cuda->plans, &link->image);

	*link = links_attach(&cuda->base,
			     (struct link_request){ .process = probed->process,
						    .image = link->image,
						    .program = cuda->bpf->progs.on_site,
						    .points = &plan->entries[group] });
}

static struct probe_group key_of(const struct cuda_process *probed, enum probe_group_kind group)
{
	return (struct probe_group){ probed->process->id, group == GROUP_HOT };
}

/* The BPF programs forget the calls that began before this time, whose returns may be missed. */
static void set_resumed(struct cuda_source *cuda, const struct cuda_process *probed,
			enum probe_group_kind group, uint64_t time_ns)
{
	struct probe_group key = key_of(probed, group);

	bpf_map_update_elem(source_shared_map(&cuda->base, "shared_resumed"), &key, &time_ns,
			    BPF_ANY);
}

static void detach(struct cuda_source *cuda, struct cuda_process *probed,
		   enum probe_group_kind group)
{
	set_resumed(cuda, probed, group, UINT64_MAX);
	links_pause(&cuda->base, &probed->entries[group]);
	probed->stopped_ns[group] = now_ns();
}

/* Returns whether the mapping has had the probes for as long as it could run. */
static bool arm_group(struct cuda_source *cuda, struct cuda_process *probed,
		      enum probe_group_kind group, const struct mapping *mapping,
		      enum arming arming)
{
	if (!links_find(&probed->entries[group], mapping->image) && arming != ARMING_MISSED) {
		struct link *link = vec_push(&probed->entries[group], { mapping->image });

		if (!probed->stopped_ns[group])
			attach(cuda, probed, group, link);
	}
	return probed->stopped_ns[group] || links_cover(&probed->entries[group], mapping, arming) ||
	       (arming == ARMING_LATE && links_is_in_dlopen(&cuda->base, probed->process, mapping));
}

static void arm_mapping(struct source *source, struct process *process,
			const struct mapping *mapping, enum arming arming)
{
	struct cuda_source *cuda = (void *)source;
	struct cuda_plan *plan = table_find(&cuda->plans, &mapping->image);

	if (!plan)
		make_plan(source, plan = table_get(&cuda->plans, &mapping->image, struct cuda_plan),
			  mapping->image);
	for (enum probe_group_kind group = 0; group < GROUPS; group++) {
		struct cuda_process *probed;

		if (!plan->entries[group].count || !has_program(cuda))
			continue;
		source_set_idle(source, CAVEAT_NONE);
		probed = table_get(&cuda->probed, &process->id, struct cuda_process);
		probed->process = process;
		if (arm_group(cuda, probed, group, mapping, arming))
			continue;
		source_caveat(source, CAVEAT_CUDA_PROBED_LATE, .file = mapping->image->name);
		if (group == GROUP_STEADY)
			device_caveat(source, CAVEAT_CUDA_PROBED_LATE,
				      .file = mapping->image->name);
	}
}

static bool is_driver(const struct mapping *mapping)
{
	return mapping->image && starts_with(mapping->image->name, "libcuda.so");
}

/* PyTorch maps CUDA's runtime on any host, where without a driver it can do nothing. */
static void cuda_arm(struct source *source, struct process *process, const struct mapping *mapping,
		     enum arming arming)
{
	const struct source_context *context = source->context;

	if (source->mode == MODE_EXACT || context->features.gpu_majors.of[GPU_NVIDIA] ||
	    table_find(&((struct cuda_source *)source)->probed, &process->id)) {
		arm_mapping(source, process, mapping, arming);
	} else if (is_driver(mapping)) {
		vec_for_each(each, &process->space.mappings) {
			if (each->image)
				arm_mapping(source, process, each, arming);
		}
	}
}

static bool cuda_disarm(struct source *source, struct process *process, const struct image *image,
			const struct caveat *loss)
{
	struct cuda_source *cuda = (void *)source;
	struct cuda_process *probed = table_find(&cuda->probed, &process->id);
	bool had_links = false;

	for (enum probe_group_kind group = 0; probed && group < GROUPS; group++)
		had_links |= links_drop(source, &probed->entries[group], image);
	if (had_links && loss && !probed->stopped_ns[GROUP_STEADY]) {
		detach(cuda, probed, GROUP_HOT);
		detach(cuda, probed, GROUP_STEADY);
		device_abandon(source, process, probed->stopped_ns[GROUP_STEADY], loss);
	}
	return had_links;
}

static void forget(struct cuda_source *cuda, struct cuda_process *probed)
{
	for (enum probe_group_kind group = 0; group < GROUPS; group++) {
		struct probe_group key = key_of(probed, group);

		detach(cuda, probed, group);
		bpf_map_delete_elem(source_shared_map(&cuda->base, "shared_resumed"), &key);
		vec_free(&probed->entries[group]);
	}
	cuda_decoder_cleanup(&probed->decoder);
	table_remove(&cuda->probed, probed);
}

static void cuda_consume(struct source *source, struct process *process, const struct event *event)
{
	struct cuda_source *cuda = (void *)source;
	struct cuda_process *probed = table_find(&cuda->probed, &process->id);

	if (!probed)
		return;
	if (event->type == EVENT_CALL_STACK)
		call_totals_keep_stack(&cuda->totals, process, (const void *)event);
	else if (event->type == EVENT_CUDA)
		cuda_decoder_add(&probed->decoder, source, &cuda->totals, process,
				 (const void *)event);
	else if (event->type == EVENT_EXEC_BEGINS)
		cuda_decoder_cleanup(&probed->decoder);
	else if (event->type == EVENT_EXIT)
		forget(cuda, probed);
}

static void cuda_tick(struct source *source, uint64_t time_ns)
{
	struct cuda_source *cuda = (void *)source;

	table_for_each(struct cuda_process, probed, &cuda->probed) {
		if (!probed->stopped_ns[GROUP_HOT] || probed->stopped_ns[GROUP_STEADY] ||
		    time_ns < probed->stopped_ns[GROUP_HOT] + REST_NS)
			continue;
		probed->stopped_ns[GROUP_HOT] = 0;
		table_clear(&probed->decoder.layouts);
		vec_for_each(link, &probed->entries[GROUP_HOT])
			attach(cuda, probed, GROUP_HOT, link);
		set_resumed(cuda, probed, GROUP_HOT, now_ns());
	}
}

static uint64_t cuda_cost_ns(struct source *source, const struct process *process)
{
	struct cuda_source *cuda = (void *)source;
	uint64_t cost_ns = 0;

	if (table_find(&cuda->probed, &process->id))
		bpf_map_lookup_elem(bpf_map__fd(cuda->bpf->maps.governed_ns), &process->id,
				    &cost_ns);
	return cost_ns;
}

static void cuda_reduce(struct source *source, struct process *process, double kept_share)
{
	struct cuda_source *cuda = (void *)source;
	struct cuda_process *probed = table_find(&cuda->probed, &process->id);

	if (!probed)
		return;
	source_caveat(source, CAVEAT_CUDA_PAUSED);
	if (!probed->stopped_ns[GROUP_HOT]) {
		detach(cuda, probed, GROUP_HOT);
	} else if (!probed->stopped_ns[GROUP_STEADY] &&
		   now_ns() > probed->stopped_ns[GROUP_HOT] + SETTLING_NS) {
		detach(cuda, probed, GROUP_STEADY);
		device_abandon(source, process, probed->stopped_ns[GROUP_STEADY],
			       &(struct caveat){ .code = CAVEAT_OVER_BUDGET });
	}
}

static void cuda_flush(struct source *source, uint64_t time_ns)
{
	struct cuda_source *cuda = (void *)source;
	const struct cuda_bpf__bss *counts;

	if (!cuda->bpf || source->status >= STATUS_UNAVAILABLE)
		return;
	counts = cuda->bpf->bss;
	call_totals_flush(&cuda->totals, source, time_ns);
	source_write_cost(source, time_ns, counts->cost_ns,
			  counts->lost_events + counts->lost_stacks);
	if (counts->lost_events) {
		source_caveat(source, CAVEAT_LOST_CALLS);
		device_caveat(source, CAVEAT_LOST_CALLS);
	}
	if (counts->unseen_returns) {
		source_caveat(source, CAVEAT_UNSEEN_RETURNS);
		device_caveat(source, CAVEAT_UNSEEN_RETURNS);
	}
	if (counts->lost_stacks)
		source_caveat(source, CAVEAT_LOST_CALL_STACKS);
}

static void cuda_destroy(struct source *source)
{
	struct cuda_source *cuda = (void *)source;

	table_for_each(struct cuda_process, probed, &cuda->probed)
		forget(cuda, probed);
	table_for_each(struct cuda_plan, plan, &cuda->plans) {
		for (enum probe_group_kind group = 0; group < GROUPS; group++)
			vec_free(&plan->entries[group]);
	}
	table_clear(&cuda->plans);
	call_totals_cleanup(&cuda->totals);
}

const struct source_ops cuda_ops = {
	.id = SOURCE_CUDA,
	.purpose = "CUDA's launches, copies, waits and allocations, with cuBLAS and NCCL",
	.size_bytes = sizeof(struct cuda_source),
	.needs_uprobes = true,
	.load = cuda_load,
	.arm = cuda_arm,
	.disarm = cuda_disarm,
	.consume = cuda_consume,
	.tick = cuda_tick,
	.process_cost_ns = cuda_cost_ns,
	.reduce = cuda_reduce,
	.flush = cuda_flush,
	.destroy = cuda_destroy,
};
