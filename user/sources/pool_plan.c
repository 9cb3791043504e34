/* Which instructions of an allocator to probe, worked out once per image. */
#include "probe/function.h"
#include "sources/pool_source.h"

struct pool_plan *pool_source_plan(struct pool_source *pool, struct image *image)
{
	return table_get(&pool->plans, &image, struct pool_plan);
}

static struct probe_point point_at(const struct pool_source *pool, uint64_t offset,
				   enum pool_call call, bool is_stepped)
{
	union pool_cookie cookie = { .bits = 0 };

	cookie.pool = pool->kind;
	cookie.call = call;
	cookie.stepped = is_stepped;
	cookie.opens_account = pool->mode == MODE_SAMPLED;
	return (struct probe_point){ offset, cookie.bits };
}

static bool has_return_probe(enum pool_call call)
{
	return call >= CALL_MALLOC && call != CALL_NEW;
}

/* An exception that met a return probe would abort the process, so new is left by its own `ret`s.
 */
static void add_rets(const struct pool_source *pool, struct pool_plan *plan, struct image *image,
		     const allocator_function_vec *functions)
{
	scoped(table) struct table with_return_probes = {};
	scoped(table) struct table added = {};

	vec_for_each(function, functions) {
		if (has_return_probe(function->call))
			table_get(&with_return_probes, &function->symbol.address, bool);
	}
	vec_for_each(function, functions) {
		scoped(vec) address_vec offsets = {};

		if (function->call == CALL_NEW)
			offsets = function_find_returns(image, &function->symbol,
							&with_return_probes);
		vec_for_each(offset, &offsets)
			table_get(&added, offset, bool);
	}
	table_for_each(bool, ret, &added)
		vec_push(&plan->entries,
			 point_at(pool, *(const uint64_t *)table_key(ret), CALL_AT_RET, true));
}

void pool_plan_add(struct pool_source *pool, struct pool_plan *plan, struct image *image,
		   const allocator_function_vec *functions)
{
	vec_for_each(function, functions) {
		scoped(placed_function) struct placed_function placed =
			function_place(image, &function->symbol, PLACE_ENTRY,
				       function->call == CALL_SAMPLED_BLOCK ? 4 : 3);

		if (!placed.sites.count)
			source_caveat(&pool->base, STATUS_PARTIAL,
				      "%s in %s cannot be probed safely", function->symbol.name,
				      image->name);
		vec_for_each(site, &placed.sites) {
			uint64_t offset = placed.file_offset + site->offset;

			vec_push(&plan->entries, point_at(pool, offset, function->call,
							  site->roles & SITE_STEPPED));
			if (has_return_probe(function->call))
				vec_push(&plan->returns,
					 point_at(pool, offset, CALL_RETURNED, false));
		}
	}
	add_rets(pool, plan, image, functions);
}

void pool_plan_add_usdt(struct pool_source *pool, struct pool_plan *plan, struct probe_point point,
			enum pool_call call)
{
	vec_push(&plan->entries, point_at(pool, point.offset, call, false))->semaphore =
		point.semaphore;
}
