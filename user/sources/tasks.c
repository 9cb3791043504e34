/* Forks, execs and exits. The recorder acts on these events itself, and cannot do without them. */
#include <bpf/bpf.h>

#include "base/cgroup.h"
#include "sources/probes/site_layouts.h"
#include "tasks.skel.h"

static void plan_dlopen(struct source *source, struct image *image, struct probe_plan *plan)
{
	scoped(placed_function) struct placed_function placed = {};
	struct symbol symbol;

	if ((starts_with(image->name, "libc.so") || starts_with(image->name, "libdl-")) &&
	    symbols_find_export(image, "dlopen", &symbol))
		placed = function_place(image, &symbol,
					(struct site_needs){ .placing = PLACE_SPAN }, false);
	plan->is_optional = true;
	site_layouts_add_markers(source, &plan->points[LINKS_STEADY], &placed,
				 (struct marker_argument){});
}

static int tasks_load(struct source *source, struct error *err)
{
	const struct config *config = source->context->config;
	struct tasks_bpf *bpf = source_open_object(source, tasks);

	bpf->rodata->follows_all = config->is_whole_host;
	bpf->rodata->followed_cgroup = config->cgroup ? cgroup_id_of(config->cgroup) : 0;
	bpf_program__set_autoload(bpf->progs.on_cgroup_attach, bpf->rodata->followed_cgroup);
	bpf_program__set_autoload(bpf->progs.on_dlopen,
				  !*source->context->calibration.uprobe_failure.text);
	source->uprobe_program = bpf->progs.on_dlopen;
	return source_load_object(source, err);
}

/* dlopen is watched for the sources that want to be in time. On a whole host, only Python's is. */
static void tasks_arm(struct source *source, struct process *process, const struct mapping *mapping,
		      enum arming arming)
{
	const struct config *config = source->context->config;

	if (bpf_program__autoload(source->uprobe_program) &&
	    (config->ops != MODE_OFF || config->tensors != MODE_OFF) &&
	    (!config->is_whole_host || space_has_interpreter(&process->space)))
		links_arm(source, process, LINKS_STEADY, mapping->image, arming, false);
}

/* The end of a dlopen may now go unseen, and it must not seem to last for ever. */
static void tasks_disarmed(struct source *source, struct process *process,
			   const struct caveat *loss)
{
	if (loss)
		bpf_map_delete_elem(source_shared_map(source, "loadings"), &process->space.id);
}

static void tasks_flush(struct source *source, uint64_t time_ns)
{
	const struct tasks_bpf__bss *counts = ((struct tasks_bpf *)source->object)->bss;

	source_write_cost(source, time_ns, source_tally(source).cost_ns, counts->lost_events);
	if (counts->lost_events)
		source_caveat(source, CAVEAT_LOST_PROCESS_EVENTS);
	if (counts->unfollowed_processes)
		source_caveat(source, CAVEAT_TOO_MANY_PROCESSES, .number = MAX_TARGETS);
}

const struct source_ops tasks_ops = {
	.purpose = "forks, execs and exits",
	.is_required = true,
	.has_auxiliary_probes = true,
	.load = tasks_load,
	.attach = source_attach_object,
	.plan = plan_dlopen,
	.arm = tasks_arm,
	.disarmed = tasks_disarmed,
	.flush = tasks_flush,
};
