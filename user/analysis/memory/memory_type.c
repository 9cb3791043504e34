#include "analysis/memory/memory_type.h"

#include "runtimes/rules.h"

/* Of the time from a site's first block to the pool's last event, what a kept block lives for. */
#define KEPT_SHARE 0.2
#define BRIEF_NS NS_PER_MS
#define TYPE_MARKS                                                                            \
	(MARK_TENSOR_ALLOCATOR | MARK_OPTIMIZER | MARK_BACKWARD | MARK_CACHE | MARK_FORWARD | \
	 MARK_SET_UP | MARK_CONSTANT | MARK_SCRATCH)

const char *memory_type_name(enum memory_type type)
{
	static const char *const names[MEMORY_TYPES] = {
		"weights", "gradients", "optimizer_state", "activations", "cache",
		"buffer",  "temporary", "other_tensor",	   "other"
	};

	return names[type];
}

static enum memory_type type_of(const struct pool *pool, const struct pool_site *site,
				uint64_t marks)
{
	const struct pool_figures *figures = &site->part.figures;
	double lifetime_ns = site->lifetimes_ns / (double)MAX(figures->deallocations, 1);
	bool is_kept = figures->live_allocations * 2 >= figures->allocations ||
		       lifetime_ns >= (double)(pool->last_event_ns - site->first_ns) * KEPT_SHARE;

	if (pool->kind != POOL_TENSOR && pool->kind != POOL_DEVICE_TENSOR &&
	    !(marks & MARK_TENSOR_ALLOCATOR))
		return !is_kept && lifetime_ns && lifetime_ns < BRIEF_NS ? TYPE_TEMPORARY
									 : TYPE_OTHER;
	if (marks & MARK_BACKWARD)
		return TYPE_GRADIENTS;
	if (marks & MARK_CACHE)
		return TYPE_CACHE;
	if (marks & MARK_FORWARD)
		return TYPE_ACTIVATIONS;
	if (!is_kept)
		return TYPE_TEMPORARY;
	if (marks & MARK_OPTIMIZER)
		return TYPE_OPTIMIZER_STATE;
	if (marks & MARK_SCRATCH || (marks & MARK_SET_UP && marks & MARK_CONSTANT))
		return TYPE_BUFFER;
	return marks & MARK_SET_UP ? TYPE_WEIGHTS : TYPE_OTHER_TENSOR;
}

void memory_types_infer(struct pool *pool, const struct dictionary *dictionary)
{
	scoped(marker) struct marker marker = { TYPE_MARKS, dictionary };

	vec_for_each(site, &pool->sites)
		(*site)->type = type_of(pool, *site, marker_of_stack(&marker, (*site)->stack));
}
