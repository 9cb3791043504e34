/* CUDA: probes on its entry points. The governor rests the hot ones, and lastly ends the others. */
#include <bpf/bpf.h>

#include "sources/gpu/cuda_calls.h"
#include "sources/gpu/cuda_decoder.h"
#include "sources/gpu/device.h"
#include "sources/gpu/hot_rest.h"
#include "sources/probes/site_layouts.h"

#include "cuda.skel.h"

/* Probes take a moment to come off, and what they cost meanwhile is not the others' doing. */
#define SETTLING_NS (500 * NS_PER_MS)

struct cuda_process {
	struct process *process;
	struct hot_rest rest;
	bool is_abandoned;	  /* the steady probes are off too, and none come back */
	uint64_t cost_at_rest_ns; /* its probes' cost so far, when the hot ones last came off */
	struct cuda_decoder decoder;
};

struct cuda_source {
	struct source base;
	struct cuda_bpf *bpf; /* NULL until there is something to probe */
	struct call_totals totals;
	struct table probed; /* by process id */
};

/* Most hosts never need the program, which is slow to verify. */
static bool has_program(struct cuda_source *cuda)
{
	struct source *source = &cuda->base;

	if (cuda->bpf || source->status >= STATUS_UNAVAILABLE)
		return source->status < STATUS_UNAVAILABLE;
	cuda->bpf = source_open_object(source, cuda);
	source->uprobe_program = cuda->bpf->progs.on_site;
	cuda->bpf->rodata->stack_quota_ns =
		config_quota_ns(source->context->config, CALL_STACKS_PER_BUDGET_PERCENT);
	return source_load_object_late(source);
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

static void cuda_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	scoped(vec) cuda_function_vec functions = cuda_find_functions(image);
	scoped(function_family) struct function_family family = {};

	/* No function is listed as probed, as its exits may be in a group that is paused. */
	if (functions.count)
		function_family_init(&family, image);
	vec_for_each(function, &functions) {
		scoped(placed_function) struct placed_function placed = function_place_in_family(
			&family, &function->symbol, cuda_site_needs(function),
			source->mode == MODE_EXACT);
		enum link_group group =
			function->cookie.flags & CUDA_IS_HOT ? LINKS_HOT : LINKS_STEADY;

		if (!site_layouts_admit(source, &placed, function->symbol.name, image)) {
			if (group == LINKS_STEADY && function->cookie.flags & CUDA_HAS_STACK)
				device_caveat(source, CAVEAT_UNPROBED_CALLS);
			continue;
		}
		vec_for_each(site, &placed.sites) {
			union cuda_cookie cookie = function->cookie;

			if (!(site->layout.roles & SITE_ENTRY))
				cookie = (union cuda_cookie){ .flags = cookie.flags };
			cookie.layout = site_layout_id(source, &site->layout);
			add_point(&plan->points[group],
				  (struct probe_point){ site->address + placed.to_file_offset,
							cookie.bits });
		}
	}
}

static struct probe_group key_of(const struct cuda_process *probed, enum link_group group)
{
	return (struct probe_group){ probed->process->id, group == LINKS_HOT };
}

/* The BPF programs forget the calls that began before this time, whose returns may be missed. */
static void set_resumed(struct cuda_source *cuda, const struct cuda_process *probed,
			enum link_group group, uint64_t time_ns)
{
	struct probe_group key = key_of(probed, group);

	bpf_map_update_elem(source_shared_map(&cuda->base, "shared_resumed"), &key, &time_ns,
			    BPF_ANY);
}

static void begin_rest(struct cuda_source *cuda, struct cuda_process *probed)
{
	set_resumed(cuda, probed, LINKS_HOT, UINT64_MAX);
	hot_rest_begin(&probed->rest, &cuda->base, probed->process);
}

static void abandon(struct cuda_source *cuda, struct cuda_process *probed, const struct caveat *why)
{
	begin_rest(cuda, probed);
	set_resumed(cuda, probed, LINKS_STEADY, UINT64_MAX);
	links_pause(&cuda->base, links_of(&cuda->base, probed->process, LINKS_STEADY));
	probed->is_abandoned = true;
	device_abandon(&cuda->base, probed->process, now_ns(), why);
}

static void arm_mapping(struct source *source, struct process *process,
			const struct mapping *mapping, enum arming arming)
{
	struct cuda_source *cuda = (void *)source;
	const struct probe_plan *plan = links_plan(source, mapping->image);

	for (enum link_group group = 0; group < LINK_GROUPS; group++) {
		struct cuda_process *probed;
		const link_vec *links;
		bool is_off;

		if (!plan->points[group].count || !has_program(cuda))
			continue;
		source_set_idle(source, CAVEAT_NONE);
		probed = table_get(&cuda->probed, &process->id, struct cuda_process);
		probed->process = process;
		is_off = group == LINKS_HOT ? probed->rest.since_ns : probed->is_abandoned;
		links = links_arm(source, process, group, mapping->image, arming, is_off);
		if (is_off || links_cover(links, mapping, arming) ||
		    (arming == ARMING_LATE && links_is_in_dlopen(source, process, mapping)))
			continue;
		source_caveat(source, CAVEAT_CUDA_PROBED_LATE, .file = mapping->image->name);
		if (group == LINKS_STEADY)
			device_caveat(source, CAVEAT_CUDA_PROBED_LATE,
				      .file = mapping->image->name);
	}
}

/* PyTorch maps CUDA's runtime on any host, where without a driver it can do nothing. */
static void cuda_arm(struct source *source, struct process *process, const struct mapping *mapping,
		     enum arming arming)
{
	const struct source_context *context = source->context;

	if (source->mode == MODE_EXACT || context->features.gpu_majors.of[GPU_NVIDIA] ||
	    table_find(&((struct cuda_source *)source)->probed, &process->id)) {
		arm_mapping(source, process, mapping, arming);
	} else if (cuda_is_driver(mapping->image)) {
		vec_for_each(each, &process->space.mappings) {
			if (each->image)
				arm_mapping(source, process, each, arming);
		}
	}
}

static void cuda_disarmed(struct source *source, struct process *process, const struct caveat *loss)
{
	struct cuda_source *cuda = (void *)source;
	struct cuda_process *probed = table_find(&cuda->probed, &process->id);

	if (loss && !probed->is_abandoned)
		abandon(cuda, probed, loss);
}

static void forget(struct cuda_source *cuda, struct cuda_process *probed)
{
	for (enum link_group group = 0; group < LINK_GROUPS; group++) {
		struct probe_group key = key_of(probed, group);

		bpf_map_delete_elem(source_shared_map(&cuda->base, "shared_resumed"), &key);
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
	if (event->type == EVENT_EXIT)
		hot_rest_write(&probed->rest, source, process, event->time_ns);
	if (event->type == EVENT_CUDA_STACK)
		call_totals_keep_stack(&cuda->totals, process, (const void *)event);
	else if (event->type == EVENT_CUDA)
		cuda_decoder_add(&probed->decoder, source, &cuda->totals, process,
				 (const void *)event);
	else if (event->type == EVENT_EXEC_BEGINS)
		cuda_decoder_cleanup(&probed->decoder);
	else if (event->type == EVENT_EXIT)
		forget(cuda, probed);
	if (event->type == EVENT_CUDA)
		call_totals_drop_stack(&cuda->totals, event);
}

static void cuda_tick(struct source *source, uint64_t time_ns)
{
	struct cuda_source *cuda = (void *)source;

	table_for_each(struct cuda_process, probed, &cuda->probed) {
		uint64_t resumed_ns;

		if (!probed->rest.since_ns || probed->is_abandoned ||
		    time_ns < probed->rest.since_ns + HOT_REST_NS)
			continue;
		resumed_ns = hot_rest_end(&probed->rest, source, probed->process);
		if (!resumed_ns)
			continue;
		table_clear(&probed->decoder.layouts);
		set_resumed(cuda, probed, LINKS_HOT, resumed_ns);
	}
}

static struct process_cost cuda_cost(struct source *source, const struct process *process)
{
	struct cuda_source *cuda = (void *)source;
	uint64_t cost_ns = 0;

	if (table_find(&cuda->probed, &process->id))
		bpf_map_lookup_elem(bpf_map__fd(cuda->bpf->maps.governed_ns), &process->id,
				    &cost_ns);
	return (struct process_cost){ cost_ns };
}

/* They never come back, so to be over a fair share beside the other sources is not enough. */
static bool are_steady_probes_too_costly(struct source *source, const struct cuda_process *probed)
{
	uint64_t rested_ns = now_ns() - probed->rest.since_ns;
	uint64_t cost_ns = cuda_cost(source, probed->process).governed_ns - probed->cost_at_rest_ns;

	return rested_ns > SETTLING_NS &&
	       (double)cost_ns > (double)rested_ns * source->context->config->budget_percent / 100;
}

static void cuda_reduce(struct source *source, struct process *process, double kept_share)
{
	struct cuda_source *cuda = (void *)source;
	struct cuda_process *probed = table_find(&cuda->probed, &process->id);

	if (!probed)
		return;
	source_caveat(source, CAVEAT_CUDA_PAUSED);
	if (!probed->rest.since_ns) {
		begin_rest(cuda, probed);
		probed->cost_at_rest_ns = cuda_cost(source, process).governed_ns;
	} else if (!probed->is_abandoned && are_steady_probes_too_costly(source, probed)) {
		abandon(cuda, probed, &(struct caveat){ .code = CAVEAT_OVER_BUDGET });
	}
}

static void cuda_flush(struct source *source, uint64_t time_ns)
{
	struct cuda_source *cuda = (void *)source;
	const struct cuda_bpf__bss *counts;

	if (!cuda->bpf || source->status >= STATUS_UNAVAILABLE)
		return;
	table_for_each(struct cuda_process, probed, &cuda->probed)
		hot_rest_write(&probed->rest, source, probed->process, time_ns);
	counts = cuda->bpf->bss;
	call_totals_flush(&cuda->totals, source, time_ns, source_tally(source).cost_ns,
			  counts->lost_events, counts->lost_stacks);
	if (counts->unseen_returns) {
		source_caveat(source, CAVEAT_UNSEEN_RETURNS);
		device_caveat(source, CAVEAT_UNSEEN_RETURNS);
	}
}

static void cuda_destroy(struct source *source)
{
	struct cuda_source *cuda = (void *)source;

	table_for_each(struct cuda_process, probed, &cuda->probed)
		forget(cuda, probed);
	call_totals_cleanup(&cuda->totals);
}

const struct source_ops cuda_ops = {
	.purpose = "CUDA's launches, copies, waits and allocations, with cuBLAS and NCCL",
	.size_bytes = sizeof(struct cuda_source),
	.needs_uprobes = true,
	.idle = CAVEAT_NO_CUDA,
	.plan = cuda_plan,
	.arm = cuda_arm,
	.disarmed = cuda_disarmed,
	.consume = cuda_consume,
	.tick = cuda_tick,
	.leeway = LEEWAY_ALL_OR_NOTHING,
	.process_cost = cuda_cost,
	.reduce = cuda_reduce,
	.flush = cuda_flush,
	.destroy = cuda_destroy,
};
