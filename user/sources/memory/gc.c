/* CPython's garbage collections, by its USDT sites, or else by probes on the collector itself. */

#include "probe/function.h"
#include "probe/usdt.h"
#include "sources/probes/site_layouts.h"
#include "stacks/interpreters/cpython.h"

#include "gc.skel.h"

static void add_usdt_sites(struct source *source, const struct image *image,
			   probe_point_vec *points)
{
	scoped(vec) usdt_site_vec sites = usdt_find(image, "python");

	vec_for_each(site, &sites) {
		bool begins = strcmp(site->name, "gc__start") == 0 && site->has_argument;
		struct site_layout layout = placement_of_marker(begins ? SITE_ENTRY : SITE_EXIT);

		if (begins || strcmp(site->name, "gc__done") == 0)
			vec_push(points, site->point)->cookie =
				marker_cookie(source, &layout, site->argument);
	}
}

/* A copy that the compiler has specialised may take its arguments elsewhere, so it will not do. */
static struct symbol find_collector(const struct image *image)
{
	struct symbol found = {};

	symbols_for_each(symbol, image, &image->all) {
		const char *suffix = strchrnul(symbol->name, '.');
		scoped(memory) char *name = xstrndup(symbol->name, suffix - symbol->name);

		if (symbol->is_import ||
		    (*suffix && (!starts_with(suffix, ".lto_priv") || strstr(suffix, ".cold"))))
			continue;
		if (strcmp(name, "gc_collect_main") == 0 ||
		    (!found.address &&
		     (strcmp(name, "collect") == 0 || strcmp(name, "_PyGC_Collect") == 0)))
			found = *symbol;
	}
	return found;
}

static void gc_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	probe_point_vec *points = &plan->points[LINKS_STEADY];
	const struct cpython *python =
		cpython_of(interpreters_detect(&source_library(source)->interpreters, image));
	scoped(placed_function) struct placed_function placed = {};
	struct symbol collector = {};

	if (!python)
		return;
	plan->is_optional = true;
	add_usdt_sites(source, image, points);
	if (points->count >= 2)
		return;
	points->count = 0;
	if (python->layout.minor_version)
		collector = find_collector(image->debug ?: image);
	if (collector.address)
		placed = function_place(image, &collector,
					(struct site_needs){ { 8, 4 }, .placing = PLACE_SPAN },
					false);
	if (placed.sites.count >= 2)
		site_layouts_add_markers(source, points, &placed,
					 (struct marker_argument){ ARGUMENT_OF_FUNCTION });
	else if (collector.address)
		source_caveat(source, CAVEAT_COLLECTOR_UNSAFE, .file = image->name);
	else
		source_caveat(source, CAVEAT_COLLECTOR_NOT_FOUND, .file = image->name);
}

static int gc_load(struct source *source, struct error *err)
{
	struct gc_bpf *bpf = source_open_object(source, gc);

	source->uprobe_program = bpf->progs.on_site;
	return source_load_object(source, err);
}

static void gc_arm(struct source *source, struct process *process, const struct mapping *mapping,
		   enum arming arming)
{
	const link_vec *links = links_arm(source, process, LINKS_STEADY, mapping->image, arming,
					  source->is_resting);

	if (!links || source->is_resting || links_were_refused(links, mapping->image))
		return;
	if (links_cover(links, mapping, ARMING_IN_TIME))
		source_set_idle(source, CAVEAT_NONE);
	if (!links_cover(links, mapping, arming))
		source_caveat(source, CAVEAT_COLLECTOR_PROBED_LATE);
}

static void gc_consume(struct source *source, struct process *process, const struct event *event)
{
	const struct interval_event *collection = (const void *)event;

	if (event->type == EVENT_COLLECTION)
		source_write(
			source, RECORD_COLLECTION, event->time_ns, process->id,
			.collection = { .tid = event->tid,
					.generation = collection->what,
					.duration_ns = event->time_ns - collection->start_ns });
}

static bool gc_set_resting(struct source *source, bool is_resting)
{
	((struct gc_bpf *)source->object)->bss->resumed_ns = now_ns();
	table_for_each(struct process, process, &source->context->processes) {
		if (is_resting)
			links_pause(source, links_of(source, process, LINKS_STEADY));
		else
			links_resume(source, process, LINKS_STEADY);
	}
	return true;
}

static void gc_flush(struct source *source, uint64_t time_ns)
{
	const struct gc_bpf__bss *counts = ((struct gc_bpf *)source->object)->bss;

	source_write_cost(source, time_ns, source_tally(source).cost_ns, counts->lost_events);
	if (counts->lost_events)
		source_caveat(source, CAVEAT_LOST_COLLECTIONS);
}

const struct source_ops gc_ops = {
	.purpose = "CPython's garbage collections",
	.needs_uprobes = true,
	.idle = CAVEAT_NO_CPYTHON,
	.leeway = LEEWAY_SCALES,
	.rest_caveat = CAVEAT_RESTED,
	.load = gc_load,
	.plan = gc_plan,
	.arm = gc_arm,
	.consume = gc_consume,
	.set_resting = gc_set_resting,
	.flush = gc_flush,
};
