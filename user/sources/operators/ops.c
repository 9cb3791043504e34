/* Operators: probes on each runtime's operators, on annotations, and on --probe's functions. */

#include <sys/random.h>

#include "sources/memory/large_blocks.h"
#include "sources/operators/ops_budget.h"
#include "sources/operators/ops_windows.h"

#include "ops.skel.h"

#define MAX_ELEMENT_BYTES 8

struct ops_source {
	struct source base;
	struct ops_bpf *bpf;
	struct ops_prober prober;
	struct image *nvtx;  /* --nvtx's library */
	struct table traced; /* struct ops_process, by process id */
	id_vec free_slots;
	uint32_t used_slots;
	uint64_t past_cost_ns; /* of states that have been returned */
};

static void ops_prefetch(struct source *source)
{
	vec_for_each(pid, &source->context->config->pids)
		ops_planner_prefetch(&((struct ops_source *)source)->prober.planner, source,
				     (pid_t)*pid);
}

static int ops_load(struct source *source, struct error *err)
{
	const struct config *config = source->context->config;
	struct ops_source *ops = (void *)source;
	int result;

	source->cost_ratio = cost_meter_ratio(&ops->prober.meter);
	ops->bpf = source_open_object(source, ops);
	ops->bpf->rodata->large_elements = config->tensors == MODE_OFF && config->heap == MODE_OFF
						   ? 0
						   : config->large_bytes / MAX_ELEMENT_BYTES;
	ops->bpf->rodata->finds_layers = !config->is_left_out[SOURCE_LAYERS];
	result = source_load_object(source, err);
	if (result)
		return result;
	/* Field by field, as the prefetch thread is writing to the planner. */
	ops->prober.source = ops->prober.planner.source = source;
	ops->prober.planner.recipes = ops->bpf->bss->recipes;
	source->uprobe_program = ops->bpf->progs.on_site;
	ops->prober.states = ops->bpf->bss->states;
	ops->prober.writer =
		(struct ops_writer){ .source = source,
				     .planner = &ops->prober.planner,
				     .node_map = bpf_map__fd(ops->bpf->maps.nodes),
				     .histogram_map = bpf_map__fd(ops->bpf->maps.histograms),
				     .node_count = &ops->bpf->bss->node_count };
	if (getrandom(&ops->prober.writer.salt, sizeof(ops->prober.writer.salt), 0) < 0)
		return error_set(err, -errno, "cannot get a random number: %m; allow getrandom");
	ops->nvtx =
		config->nvtx ? image_of_path(&source_library(source)->images, config->nvtx) : NULL;
	source_set_idle(source,
			config->selectors.count ? CAVEAT_NO_SELECTED_FUNCTION : CAVEAT_NO_RUNTIME);
	return 0;
}

static struct ops_process *find_traced(struct ops_source *ops, struct process *process)
{
	struct ops_process *traced = table_get(&ops->traced, &process->id, struct ops_process);

	traced->process = process;
	traced->links = links_of(&ops->base, process, LINKS_STEADY);
	return traced;
}

static bool claim_slot(struct ops_source *ops, struct ops_process *traced)
{
	if (!traced->state && ops->free_slots.count)
		traced->state = &ops->prober.states[ops->free_slots.items[--ops->free_slots.count]];
	else if (!traced->state && ops->used_slots < MAX_ARMED_PROCESSES)
		traced->state = &ops->prober.states[ops->used_slots++];
	if (!traced->state)
		source_caveat(&ops->base, CAVEAT_TOO_MANY_PROBED, .number = MAX_ARMED_PROCESSES);
	else
		traced->state->offsets = traced->facts.offsets;
	return traced->state;
}

static void link_image(struct ops_source *ops, struct ops_process *traced, struct image *image)
{
	const struct ops_plan *plan = ops_planner_find(&ops->prober.planner, image);

	if (plan->points.count && !links_find(traced->links, image) && claim_slot(ops, traced) &&
	    vec_push(traced->links,
		     ops_process_attach(&ops->prober, traced, image, &plan->points, false))
		    ->id)
		source_set_idle(&ops->base, CAVEAT_NONE);
}

static void learn_runtimes(struct ops_source *ops, struct ops_process *traced)
{
	bool counted_back_ends = traced->facts.counts_back_ends;

	runtime_facts_learn(&traced->facts, &traced->process->space);
	if (traced->state)
		traced->state->offsets = traced->facts.offsets;
	if (traced->facts.counts_back_ends && !counted_back_ends && traced->links->count)
		ops_budget_relink(&ops->prober, traced);
}

/*
 * A runtime's operators can take longer to probe than it takes to load. So its gate is probed
 * first, while dlopen has not returned, and if nothing passes the gate until the rest are there, no
 * call was missed. Returns the link, or 0.
 */
static int watch_gate(struct ops_source *ops, struct ops_process *traced,
		      const struct mapping *mapping)
{
	scoped(vec) probe_point_vec points = ops_plan_gate(mapping->image);
	int link;

	if (!points.count || links_find(traced->links, mapping->image) || !claim_slot(ops, traced))
		return 0;
	traced->state->gate_calls = 0;
	link = ops_process_attach(&ops->prober, traced, mapping->image, &points, false).id;
	if (links_is_in_dlopen(&ops->base, traced->process, mapping))
		return link;
	links_detach(&ops->base, link);
	return 0;
}

/* A function that is named by its arguments could be any operator, so it marks them all. */
static void mark_late(struct ops_source *ops, uint32_t process, const struct ops_plan *plan,
		      const char *file)
{
	scoped(table) struct table marked = {};

	vec_for_each(point, &plan->points) {
		const struct probed_function *function =
			ops_function_at(&ops->prober.planner, point);
		uint32_t name =
			ops->prober.planner.recipes[function->recipe].flags & RECIPE_NAMES_ITSELF
				? 0
				: function->name;
		bool *is_marked = table_get(&marked, &name, bool);

		if (!*is_marked)
			ops_writer_caveat(&ops->prober.writer, process, name,
					  (struct caveat){ CAVEAT_OPERATOR_PROBED_LATE });
		*is_marked = true;
	}
	source_caveat(&ops->base, CAVEAT_OPERATORS_PROBED_LATE, .file = file);
}

static bool has_made_no_call(const struct ops_process *traced)
{
	return traced->state && !traced->state->gate_calls && !traced->state->cost_ns;
}

static void ops_arm(struct source *source, struct process *process, const struct mapping *mapping,
		    enum arming arming)
{
	struct ops_source *ops = (void *)source;
	struct ops_process *traced = find_traced(ops, process);
	int gate = arming == ARMING_LATE && source->context->config->ops != MODE_OFF
			   ? watch_gate(ops, traced, mapping)
			   : 0;
	const struct ops_plan *plan = ops_planner_find(&ops->prober.planner, mapping->image);
	const struct link *link;

	if (arming != ARMING_MISSED) {
		if (plan->points.count || traced->links->count)
			learn_runtimes(ops, traced);
		link_image(ops, traced, mapping->image);
		/* These files are armed ahead, in case they are loaded later. */
		if (ops->nvtx)
			link_image(ops, traced, ops->nvtx);
		vec_for_each(selector, &source->context->config->selectors) {
			if (selector->image)
				link_image(ops, traced, selector->image);
		}
	}
	if (arming == ARMING_LATE && plan->points.count && !plan->runs_while_loading &&
	    (gate ? !traced->state->gate_calls : links_is_in_dlopen(source, process, mapping)))
		arming = ARMING_IN_TIME;
	if (arming == ARMING_LATE && plan->points.count && !plan->may_be_first &&
	    has_made_no_call(traced))
		arming = ARMING_IN_TIME;
	if (arming == ARMING_LATE && ops_plan_is_unused(plan, &process->space, mapping))
		arming = ARMING_IN_TIME;
	links_detach(source, gate);
	link = links_find(traced->links, mapping->image);
	if (link && link->is_refused)
		ops_writer_caveat(&ops->prober.writer, process->id, 0,
				  (struct caveat){ CAVEAT_OPERATOR_UNSAFE });
	else if (plan->points.count && !(link && link->is_empty) &&
		 !links_cover(traced->links, mapping, arming))
		mark_late(ops, process->id, plan, mapping->image->name);
}

static void ops_disarmed(struct source *source, struct process *process, const struct caveat *loss)
{
	struct ops_source *ops = (void *)source;

	ops_windows_interrupt(&ops->prober, find_traced(ops, process));
	if (loss)
		ops_writer_caveat(&ops->prober.writer, process->id, 0, *loss);
}

/* Returns what its probes have cost. */
static uint64_t flush_process(struct ops_source *ops, const struct ops_process *traced,
			      uint64_t time_ns)
{
	if (!traced->state)
		return 0;
	ops_windows_write_scales(&ops->prober, traced, time_ns);
	if (__atomic_exchange_n(&traced->state->uncounted_calls, 0, __ATOMIC_RELAXED)) {
		ops_writer_caveat(&ops->prober.writer, traced->process->id, 0,
				  (struct caveat){ CAVEAT_UNCOUNTED_OPERATORS });
		source_caveat(&ops->base, CAVEAT_UNCOUNTED_OPERATORS);
	}
	return traced->state->cost_ns + traced->state->window_cost_ns + traced->window.attaching_ns;
}

static void forget_traced(struct ops_source *ops, struct ops_process *traced)
{
	ops_windows_cleanup(&ops->prober, traced);
	if (traced->state) {
		*traced->state = (struct ops_state){};
		vec_push(&ops->free_slots, traced->state - ops->prober.states);
	}
	table_clear(&traced->moved);
	runtime_facts_cleanup(&traced->facts);
	table_remove(&ops->traced, traced);
}

static void add_node(struct ops_source *ops, struct process *process,
		     const struct node_event *event)
{
	struct ops_process *traced = find_traced(ops, process);
	const uint32_t *scale = table_find(
		&traced->moved, &ops->prober.planner.functions.items[event->function].group);

	ops_writer_add_node(&ops->prober.writer, process, &traced->facts, event,
			    event->is_windowed && scale ? *scale : 0);
}

static void note_operand(struct ops_source *ops, struct process *process,
			 const struct operand_event *event)
{
	const struct runtime *runtime =
		ops->prober.planner.functions.items[event->function].runtime;

	large_blocks_note_bytes(
		process, event->head.time_ns,
		(struct accessed_bytes){ event->address,
					 event->elements * runtime->element_bytes(event->type),
					 event->is_written, EVIDENCE_OPERATORS });
}

static void ops_consume(struct source *source, struct process *process, const struct event *event)
{
	struct ops_source *ops = (void *)source;

	if (event->type == EVENT_SPAN) {
		ops_writer_add_span(&ops->prober.writer, (const void *)event);
	} else if (event->type == EVENT_OP_NODE) {
		add_node(ops, process, (const void *)event);
	} else if (event->type == EVENT_OPERAND) {
		note_operand(ops, process, (const void *)event);
	} else if (event->type == EVENT_EXIT) {
		struct ops_process *traced = find_traced(ops, process);

		ops->past_cost_ns += flush_process(ops, traced, event->time_ns);
		if (traced->state)
			table_get(&ops->prober.writer.ended, &process->id, bool);
		forget_traced(ops, traced);
	}
}

static uint64_t ops_wake(struct source *source)
{
	struct ops_source *ops = (void *)source;
	uint64_t next_ns = UINT64_MAX;

	table_for_each(struct ops_process, traced, &ops->traced) {
		uint64_t time_ns = ops_windows_run(&ops->prober, traced);

		next_ns = MIN(next_ns, time_ns);
	}
	return next_ns;
}

/* Windows keep to the budget by themselves. */
static struct process_cost ops_process_cost(struct source *source, const struct process *process)
{
	const struct ops_process *traced =
		table_find(&((struct ops_source *)source)->traced, &process->id);

	if (!traced || !traced->state)
		return (struct process_cost){};
	return (struct process_cost){ traced->state->cost_ns,
				      traced->state->window_cost_ns + traced->window.attaching_ns };
}

static void ops_reduce(struct source *source, struct process *process, double kept_share)
{
	struct ops_source *ops = (void *)source;

	ops_budget_reduce(&ops->prober, find_traced(ops, process), kept_share);
}

static void ops_flush(struct source *source, uint64_t time_ns)
{
	struct ops_source *ops = (void *)source;
	uint64_t cost_ns = ops->past_cost_ns;

	ops_writer_flush(&ops->prober.writer, time_ns);
	ops_planner_name_frames(&ops->prober.planner);
	table_for_each(const struct ops_process, traced, &ops->traced)
		cost_ns += flush_process(ops, traced, time_ns);
	source_write_cost(source, time_ns, cost_ns, ops->bpf->bss->lost_events);
	if (ops->bpf->bss->lost_events)
		source_caveat(source, CAVEAT_LOST_SPANS);
}

static void ops_destroy(struct source *source)
{
	struct ops_source *ops = (void *)source;

	table_for_each(struct ops_process, traced, &ops->traced)
		forget_traced(ops, traced);
	ops_writer_cleanup(&ops->prober.writer);
	ops_planner_cleanup(&ops->prober.planner);
	table_clear(&ops->prober.busy_groups);
	vec_free(&ops->free_slots);
}

const struct source_ops operators_ops = {
	.purpose = "the operators of ML runtimes, scopes, and functions named by --probe",
	.size_bytes = sizeof(struct ops_source),
	.needs_uprobes = true,
	.needs_peaks = true,
	.leeway = LEEWAY_SCALES,
	.prefetch = ops_prefetch,
	.load = ops_load,
	.arm = ops_arm,
	.disarmed = ops_disarmed,
	.consume = ops_consume,
	.wake = ops_wake,
	.process_cost = ops_process_cost,
	.reduce = ops_reduce,
	.flush = ops_flush,
	.destroy = ops_destroy,
};
