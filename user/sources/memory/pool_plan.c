/* Which instructions of an allocator to probe, worked out once per image. */
#include "sources/memory/pool_source.h"
#include "sources/probes/site_layouts.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/relocations.h"

static uint64_t cookie_of(struct pool_source *pool, enum pool_call call,
			  const struct site_layout *layout)
{
	union pool_cookie cookie = { .bits = 0 };

	cookie.pool = pool->kind;
	cookie.call = layout->roles & SITE_ENTRY ? call : 0;
	cookie.creates_state = pool->base.mode == MODE_SAMPLED;
	cookie.layout = site_layout_id(&pool->base, layout);
	return cookie.bits;
}

static struct site_needs needs_of(const struct pool_source *pool, enum pool_call call)
{
	static const struct site_needs needs[] = {
		[CALL_FREE] = { { 8 } },
		[CALL_FREE_METHOD] = { { 0, 8 } },
		[CALL_BLOCK_METHOD] = { { 0, 8, 8 }, .takes_stack_at_entry = true },
		[CALL_SAMPLED_BLOCK] = { { 8, 8, 8, 8 }, .takes_stack_at_entry = true },
		[CALL_MALLOC] = { { 8 }, .placing = PLACE_RESULT },
		[CALL_NEW] = { { 8 }, .placing = PLACE_RESULT },
		[CALL_CALLOC] = { { 8, 8 }, .placing = PLACE_RESULT },
		[CALL_REALLOC] = { { 8, 8 }, .placing = PLACE_RESULT },
		[CALL_REALLOCARRAY] = { { 8, 8, 8 }, .placing = PLACE_RESULT },
		[CALL_MEMALIGN] = { { 0, 8 }, .placing = PLACE_RESULT },
		[CALL_POSIX_MEMALIGN] = { { 8, 0, 8 }, .placing = PLACE_OUTPUTS },
	};
	struct site_needs found = needs[call];

	/* The others, and the sampler's, are told of a block and may do nothing with it. */
	found.counts_only_work =
		pool->base.mode != MODE_SAMPLED && (call == CALL_FREE || call >= CALL_MALLOC);
	found.ignores_null = call == CALL_MALLOC || call == CALL_CALLOC || call == CALL_MEMALIGN;
	return found;
}

struct entry_site {
	enum pool_call call;
	struct frame_places places;
};

struct pool_draft {
	struct pool_source *pool;
	probe_point_vec *points;
	struct table entries; /* by file offset */
};

static bool mean_the_same(const struct entry_site *a, const struct entry_site *b)
{
	bool take_one_size =
		MIN(a->call, b->call) == CALL_MALLOC && MAX(a->call, b->call) == CALL_NEW;

	return (a->call == b->call || take_one_size) &&
	       memcmp(&a->places, &b->places, sizeof(a->places)) == 0;
}

/* Functions that jump to the same code have sites there in common, and each must count once. */
static void add_site(struct pool_draft *draft, const struct allocator_function *function,
		     uint64_t offset, struct site_layout layout)
{
	const struct entry_site *known = table_find(&draft->entries, &offset);
	struct entry_site entry = { function->call, layout.entry };
	struct probe_point point = { offset };

	if (entry.call == CALL_MEMALIGN) {
		entry.call = CALL_MALLOC;
		entry.places.values[0] = entry.places.values[1];
		entry.places.values[1] = (struct value_place){};
	}
	layout.entry = entry.places;
	if (layout.roles & SITE_ENTRY && !known) {
		*table_get(&draft->entries, &offset, struct entry_site) = entry;
	} else if (layout.roles & SITE_ENTRY) {
		if (!mean_the_same(known, &entry))
			source_caveat(&draft->pool->base, CAVEAT_SHARED_CODE,
				      .name = function->symbol.name);
		layout.roles &= ~SITE_ENTRY;
		layout.entry = (struct frame_places){};
	}
	point.cookie = cookie_of(draft->pool, entry.call, &layout);
	vec_for_each(other, draft->points) {
		if (other->offset == offset && other->cookie == point.cookie)
			return;
	}
	if (layout.roles & (SITE_ENTRY | SITE_EXIT))
		vec_push(draft->points, point);
}

/*
 * Up to 2.33, glibc's malloc jumps through a variable. At the first call that leads to a function
 * which sets it up, and then jumps back to malloc or runs a copy of it. It is not exported.
 */
static void add_first_hooks(struct pool_draft *draft, const struct function_family *family)
{
	static const char *const hooks[] = { "__malloc_hook", "__realloc_hook", "__memalign_hook" };

	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		scoped(placed_function) struct placed_function placed = {};
		struct symbol variable;
		struct address_range range;

		if (!symbols_find_export(family->image, hooks[i], &variable))
			continue;
		range = cfi_function_range(
			family->image,
			relocations_binding(family->image, variable.address).address);
		if (range.start)
			placed = function_place_in_family(
				family,
				&(struct symbol){ "", range.start, range.end - range.start },
				(struct site_needs){ .placing = PLACE_RESULT }, true);
		vec_for_each(site, &placed.sites)
			add_site(draft,
				 &(struct allocator_function){ { hooks[i] }, CALL_FIRST_HOOK },
				 site->address + placed.to_file_offset, site->layout);
	}
}

void pool_plan_add(struct pool_source *pool, struct probe_plan *plan, struct image *image,
		   const allocator_function_vec *functions)
{
	scoped(function_family) struct function_family family = {};
	struct pool_draft draft = { pool, &plan->points[LINKS_STEADY] };

	if (!functions->count)
		return;
	function_family_init(&family, image);
	vec_for_each(function, functions)
		table_get(&family.probed, &function->symbol.address, bool);
	vec_for_each(function, functions) {
		scoped(placed_function) struct placed_function placed = function_place_in_family(
			&family, &function->symbol, needs_of(pool, function->call),
			pool->base.mode != MODE_AUTO || function->may_use_hook_zone);

		if (!site_layouts_admit(&pool->base, &placed, function->symbol.name, image))
			continue;
		vec_for_each(site, &placed.sites)
			add_site(&draft, function, site->address + placed.to_file_offset,
				 site->layout);
	}
	add_first_hooks(&draft, &family);
	table_clear(&draft.entries);
}

void pool_plan_add_usdt(struct pool_source *pool, struct probe_plan *plan, struct probe_point point,
			enum pool_call call)
{
	struct site_layout layout = placement_of_marker(SITE_ENTRY);

	point.cookie = cookie_of(pool, call, &layout);
	vec_push(&plan->points[LINKS_STEADY], point);
}
