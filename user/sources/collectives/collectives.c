/*
 * PyTorch's collectives. Ranks are matched call by call, so these probes are never on in windows.
 * They stay on, or come off for good if they alone take a process's whole budget.
 */
#include <bpf/bpf.h>

#include "runtimes/torch/torch_work.h"
#include "sources/collectives/call_decoder.h"
#include "sources/probes/site_layouts.h"

#include "collectives.skel.h"

/* What a burst of calls may cost before the budget counts. */
#define ALLOWANCE_NS (100.0 * NS_PER_MS)

struct probed_process {
	struct call_decoder decoder;
	double debt_ns; /* the cost that is past the budget so far */
	uint64_t last_event_ns;
	bool is_stopped;
};

struct collectives_source {
	struct source base;
	struct collectives_bpf *bpf; /* NULL until there is something to probe */
	c10d_function_vec functions;
	uint64_t last_group;
	struct table probed; /* by process id */
};

/* Most programs have no PyTorch, and need not wait for the verifier. */
static bool has_program(struct collectives_source *collectives)
{
	struct source *source = &collectives->base;

	if (collectives->bpf || source->status >= STATUS_UNAVAILABLE)
		return source->status < STATUS_UNAVAILABLE;
	collectives->bpf = source_open_object(source, collectives);
	source->uprobe_program = collectives->bpf->progs.on_site;
	for (unsigned int type = 0; type < TENSOR_TYPES; type++)
		collectives->bpf->rodata->type_bytes[type] = torch_type_bytes(type);
	return source_load_object_late(source);
}

static void collectives_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	c10d_function_vec *functions = &((struct collectives_source *)source)->functions;
	scoped(vec) c10d_function_vec found = {};

	if (!c10d_find_functions(image, &found))
		source_caveat(source, CAVEAT_COLLECTIVES_NOT_FOUND, .file = image->name);
	if (functions->count + found.count > UINT16_MAX) {
		source_caveat(source, CAVEAT_TOO_MANY_FUNCTIONS, .file = image->name,
			      .number = UINT16_MAX);
		return;
	}
	vec_for_each(function, &found) {
		/* The operators are not exported, so no library can hook one by its name. */
		bool may_use_hook_zone =
			source->mode != MODE_AUTO || function->cookie.role == ROLE_CALLS;
		scoped(placed_function) struct placed_function placed = function_place(
			image, &function->symbol, function->needs, may_use_hook_zone);
		union collective_cookie cookie = function->cookie;

		if (!site_layouts_admit(source, &placed, function->name, image))
			continue;
		cookie.function = functions->count;
		vec_push(functions, *function);
		vec_for_each(site, &placed.sites) {
			if (cookie.role == ROLE_FINDS_BACKEND && !(site->layout.roles & SITE_EXIT))
				continue;
			cookie.layout = site_layout_id(source, &site->layout);
			vec_push(&plan->points[LINKS_STEADY],
				 { site->address + placed.to_file_offset, cookie.bits });
		}
	}
}

/* The offsets come from two libraries, which can be mapped in either order. */
static void collectives_arm(struct source *source, struct process *process,
			    const struct mapping *mapping, enum arming arming)
{
	struct collectives_source *collectives = (void *)source;
	struct probed_process *probed = table_find(&collectives->probed, &process->id);
	struct collective_offsets offsets;

	if (arming == ARMING_MISSED || !c10d_is_concerned(mapping->image) ||
	    (!probed && !links_plan(source, mapping->image)->points[LINKS_STEADY].count) ||
	    !has_program(collectives))
		return;
	offsets = c10d_learn(&process->space);
	if (bpf_map_update_elem(bpf_map__fd(collectives->bpf->maps.offsets), &process->id, &offsets,
				BPF_ANY) != 0) {
		source_caveat(source, CAVEAT_TOO_MANY_PROBED, .number = MAX_ARMED_PROCESSES);
		return;
	}
	if (!probed) {
		probed = table_get(&collectives->probed, &process->id, struct probed_process);
		probed->decoder = (struct call_decoder){ source, process, &collectives->functions,
							 &collectives->last_group };
	}
	probed->decoder.reads_gloo_tag = offsets.gloo_tag;
	if (!probed->is_stopped)
		links_arm(source, process, LINKS_STEADY, mapping->image, arming, false);
}

/* A rank that waits uses no CPU, so this budget is a share of the elapsed time. */
static void keep_budget(struct source *source, struct process *process,
			struct probed_process *probed, const struct collective_event *event)
{
	uint64_t elapsed_ns = take_delta(event->head.time_ns, &probed->last_event_ns);
	double earned_ns = (double)elapsed_ns * source->context->config->budget_percent / 100;

	probed->debt_ns = MAX(probed->debt_ns - earned_ns, 0) + event->cost_ns;
	if (source->mode != MODE_AUTO || probed->debt_ns < ALLOWANCE_NS)
		return;
	source_caveat(source, CAVEAT_OVER_BUDGET);
	links_pause(source, links_of(source, process, LINKS_STEADY));
	call_decoder_cleanup(&probed->decoder);
	probed->is_stopped = true;
}

static void collectives_consume(struct source *source, struct process *process,
				const struct event *event)
{
	struct collectives_source *collectives = (void *)source;
	struct probed_process *probed;

	if (event->type != EVENT_COLLECTIVE && event->type != EVENT_EXEC_BEGINS &&
	    event->type != EVENT_EXIT)
		return;
	probed = table_find(&collectives->probed, &process->id);
	if (!probed)
		return;
	if (event->type != EVENT_COLLECTIVE) {
		call_decoder_cleanup(&probed->decoder);
	} else if (!probed->is_stopped) {
		call_decoder_add(&probed->decoder, (const void *)event);
		keep_budget(source, process, probed, (const void *)event);
	}
	if (event->type != EVENT_EXIT)
		return;
	bpf_map_delete_elem(bpf_map__fd(collectives->bpf->maps.offsets), &process->id);
	table_remove(&collectives->probed, probed);
}

/* The exits of the functions that its threads are in will not be seen. */
static void collectives_disarmed(struct source *source, struct process *process,
				 const struct caveat *loss)
{
	struct probed_process *probed =
		table_find(&((struct collectives_source *)source)->probed, &process->id);

	if (probed)
		call_decoder_cleanup(&probed->decoder);
}

static void collectives_end_program(struct source *source, struct process *process,
				    uint64_t time_ns)
{
	struct collectives_source *collectives = (void *)source;
	struct probed_process *probed = table_find(&collectives->probed, &process->id);

	if (probed && !source->is_active &&
	    probed->decoder.losses == (uint32_t)collectives->bpf->bss->lost_events)
		call_decoder_cut(&probed->decoder, time_ns);
}

static void collectives_flush(struct source *source, uint64_t time_ns)
{
	const struct collectives_bpf *bpf = ((struct collectives_source *)source)->bpf;

	if (!bpf || source->status >= STATUS_UNAVAILABLE)
		return;
	source_write_cost(source, time_ns, source_tally(source).cost_ns, bpf->bss->lost_events);
	if (bpf->bss->lost_events)
		source_caveat(source, CAVEAT_LOST_CALLS);
}

static void collectives_destroy(struct source *source)
{
	struct collectives_source *collectives = (void *)source;

	table_for_each(struct probed_process, probed, &collectives->probed)
		call_decoder_cleanup(&probed->decoder);
	table_clear(&collectives->probed);
	vec_free(&collectives->functions);
}

const struct source_ops collectives_ops = {
	.purpose = "PyTorch's collectives, and the waits for them",
	.size_bytes = sizeof(struct collectives_source),
	.needs_uprobes = true,
	.idle = CAVEAT_NO_COLLECTIVE,
	.plan = collectives_plan,
	.arm = collectives_arm,
	.disarmed = collectives_disarmed,
	.consume = collectives_consume,
	.end_program = collectives_end_program,
	.flush = collectives_flush,
	.destroy = collectives_destroy,
};
