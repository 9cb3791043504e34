/* The custom pool: blocks that a program declares with include/opscope.h. */
#include "probe/usdt.h"
#include "sources/memory/pool_source.h"

struct usdt_scan {
	struct pool_source *pool;
	struct pool_plan *plan;
};

static int custom_load(struct source *source, struct error *err)
{
	return pool_source_load((void *)source, POOL_CUSTOM, CAVEAT_NO_CUSTOM_BLOCK, err);
}

static void try_site(void *context, const struct usdt_site *site)
{
	const struct usdt_scan *scan = context;

	if (strcmp(site->name, "alloc") == 0 || strcmp(site->name, "free") == 0)
		pool_plan_add_usdt(scan->pool, scan->plan, site->point,
				   *site->name == 'a' ? CALL_BLOCK : CALL_FREE);
}

static void custom_arm(struct source *source, struct process *process,
		       const struct mapping *mapping, enum arming arming)
{
	struct usdt_scan scan = { (void *)source,
				  pool_source_plan((void *)source, mapping->image) };

	if (!scan.plan->is_made)
		usdt_each(mapping->image, "opscope", try_site, &scan);
	scan.plan->is_made = true;
	if (!pool_source_arm(scan.pool, process, mapping, arming))
		source_caveat(source, CAVEAT_ALLOCATOR_PROBED_LATE, .file = mapping->image->name);
}

const struct source_ops custom_ops = {
	.id = SOURCE_CUSTOM,
	.purpose = "blocks declared with opscope.h, by name and stack",
	.load = custom_load,
	.arm = custom_arm,
	.end_program = pool_source_end_program,
	POOL_SOURCE_HOOKS,
};
