/* The custom pool: blocks that a program declares with include/opscope.h. */
#include "probe/usdt.h"
#include "sources/memory/pool_source.h"

static void custom_plan(struct source *source, struct image *image, struct probe_plan *plan)
{
	scoped(vec) usdt_site_vec sites = usdt_find(image, "opscope");

	vec_for_each(site, &sites) {
		if (strcmp(site->name, "alloc") == 0)
			pool_plan_add_usdt((void *)source, plan, site->point, CALL_BLOCK);
		else if (strcmp(site->name, "free") == 0)
			pool_plan_add_usdt((void *)source, plan, site->point, CALL_FREE);
	}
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
