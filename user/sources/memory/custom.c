/* The custom pool: blocks that a program declares with include/opscope.h. */
#include "probe/usdt.h"
#include "sources/memory/pool_source.h"

struct usdt_scan {
	struct pool_source *pool;
	struct probe_plan *plan;
};

static void try_site(void *context, const struct usdt_site *site)
{
	const struct usdt_scan *scan = context;

	if (strcmp(site->name, "alloc") == 0 || strcmp(site->name, "free") == 0)
		pool_plan_add_usdt(scan->pool, scan->plan, site->point,
				   *site->name == 'a' ? CALL_BLOCK : CALL_FREE);
}

static void custom_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	usdt_each(image, "opscope", try_site, &(struct usdt_scan){ (void *)source, plan });
}

static void custom_arm(struct source *source, struct process *process,
		       const struct mapping *mapping, enum arming arming)
{
	if (!pool_source_arm((void *)source, process, mapping, arming))
		source_caveat(source, CAVEAT_ALLOCATOR_PROBED_LATE, .file = mapping->image->name);
}

const struct source_ops custom_ops = {
	.purpose = "blocks declared with opscope.h, by name and stack",
	.idle = CAVEAT_NO_CUSTOM_BLOCK,
	.load = pool_source_load,
	.plan = custom_plan,
	.arm = custom_arm,
	.end_program = pool_source_end_program,
	POOL_SOURCE_HOOKS,
};
