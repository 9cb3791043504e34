#include "analysis/memory/leaks.h"

#include "analysis/stacks/places.h"

#define LAST_GAP_NS (100 * NS_PER_MS)
#define MAX_RATE_RATIO 10

struct group_key {
	uint32_t kind;
	uint32_t value;
};

const char *leak_kind_name(enum leak_kind kind)
{
	return kind == LEAK_GROWING ? "growing" : "unfreed";
}

static bool is_growing(const struct suspect *suspect, const struct pool *pool,
		       struct leak_search *search)
{
	const struct footprint *footprint = footprints_find(search->footprints, suspect->process);
	const struct pool_site *site = suspect->site;

	if (!suspect->growth.span_ns || site->type == TYPE_WEIGHTS ||
	    (site->type == TYPE_CACHE && !suspect->growth.has_more_blocks) ||
	    marker_of_stack(&search->footprints->phases, site->stack))
		return false;
	if (suspect->grew_until_ns + suspect->growth.span_ns / 3 + LAST_GAP_NS <
	    MIN(suspect->end_ns, footprint->work_end_ns))
		return false;
	if (pool->kind == POOL_RESIDENT && search->has_tensors &&
	    rules_stack_has(search->dictionary, site->stack, MARK_TENSOR_LIBRARY))
		return false;
	return !suspect->needs_resident_growth || footprint->growth.span_ns;
}

static double *traced_rate(struct leak_search *search, uint64_t process, enum pool_kind pool)
{
	return table_get(&search->explained, (&(uint64_t[]){ process, pool }), double);
}

/*
 * Who first touches a page may not keep it, so a traced pool's leak is preferred, unless that is
 * much the smaller. Probes slow the program, so its rate is allowed to be lower.
 */
static bool is_traced(struct leak_search *search, const struct suspect *suspect)
{
	for (int pool = 0; pool < POOL_RESIDENT; pool++) {
		if (*traced_rate(search, suspect->process, pool) * MAX_RATE_RATIO >=
		    suspect->growth.bytes_per_s)
			return true;
	}
	return false;
}

/* Python reuses its pages, so the line that first touched them says less than a name that grows. */
static bool has_holder(const struct leak_search *search, uint64_t process)
{
	return holders_share_of_growth(search->holders,
				       footprints_find(search->footprints, process)) >= 0.5;
}

static uint64_t match_frame(void *context, uint64_t has_matched, uint32_t frame)
{
	const struct leak_search *search = context;

	return has_matched || suppressions_match(search->suppressions, search->dictionary,
						 &search->dictionary->frames.items[frame]);
}

static void add_to(struct leak *sum, const struct leak *added)
{
	double allocations = (double)sum->allocations + (double)added->allocations;

	if (allocations)
		sum->age_ns = (uint64_t)(((double)sum->age_ns * (double)sum->allocations +
					  (double)added->age_ns * (double)added->allocations) /
					 allocations);
	if (added->bytes >= sum->bytes)
		sum->type = added->type;
	sum->kind = added->kind;
	sum->sites += added->sites;
	sum->allocations += added->allocations;
	sum->bytes += added->bytes;
	sum->bytes_per_s += added->bytes_per_s;
}

static int compare_leaks(const void *left, const void *right)
{
	const struct leak *a = left, *b = right;

	return FIRST_OF(COMPARE(a->kind, b->kind), COMPARE(b->bytes, a->bytes),
			COMPARE(a->stack, b->stack), COMPARE(a->type, b->type));
}

static leak_vec listed(struct table *groups)
{
	leak_vec rows = {};

	table_for_each(const struct leak, leak, groups)
		vec_push(&rows, *leak);
	table_clear(groups);
	vec_sort(&rows, compare_leaks);
	return rows;
}

static leak_vec judge(struct leaks *leaks, const struct pool *pool, struct leak_search *search)
{
	scoped(stack_memo) struct stack_memo suppressed = {};
	scoped(table) struct table by_process = {};
	struct table by_site = {};

	vec_for_each(suspect, &pool->suspects) {
		struct leak leak = { LEAK_GROWING, suspect->site->stack, suspect->site->type };
		struct leak *sum, *earlier;

		if (is_growing(suspect, pool, search) &&
		    !(pool->kind == POOL_RESIDENT && is_traced(search, suspect))) {
			leak.allocations = suspect->amount.blocks;
			leak.bytes = suspect->amount.bytes;
			leak.age_ns = suspect->age_ns;
			leak.bytes_per_s = suspect->growth.bytes_per_s;
			if (pool->kind < POOL_RESIDENT)
				*traced_rate(search, suspect->process, pool->kind) +=
					leak.bytes_per_s;
		} else if (suspect->is_unfreed) {
			leak.kind = LEAK_UNFREED;
			leak.allocations = suspect->unfreed.blocks;
			leak.bytes = suspect->unfreed.bytes;
			leak.age_ns = suspect->unfreed_age_ns;
		} else {
			continue;
		}
		if (search->suppressions && stack_memo_get(&suppressed, search->dictionary,
							   leak.stack, match_frame, search)) {
			leaks->suppressed_bytes += leak.bytes;
			leaks->suppressed_allocations += leak.allocations;
			leaks->suppressed_bytes_per_s += leak.bytes_per_s;
			continue;
		}
		if (leak.kind == LEAK_GROWING && pool->kind == POOL_RESIDENT &&
		    has_holder(search, suspect->process))
			continue;
		/* The rates of processes add up. Of the epochs of one, the highest counts. */
		earlier = table_get(&by_process, (&(uint64_t[]){ suspect->process, leak.stack }),
				    struct leak);
		leak.bytes_per_s = MAX(leak.bytes_per_s - earlier->bytes_per_s, 0);
		earlier->bytes_per_s += leak.bytes_per_s;
		sum = table_get(&by_site, (&(struct group_key){ leak.kind, leak.stack }),
				struct leak);
		add_to(sum, &leak);
		sum->stack = leak.stack;
		sum->sites = 1;
	}
	return listed(&by_site);
}

/* The line that keeps a block. A forward method only makes it, so its caller is blamed. */
static uint32_t line_to_blame(const struct dictionary *dictionary, uint32_t stack,
			      enum pool_kind pool)
{
	for (uint32_t id = stack; id; id = dictionary_caller(dictionary, id)) {
		if (place_is_own_python(dictionary, dictionary->stacks.items[id].frame) &&
		    !rules_top_has(dictionary, id, MARK_FORWARD))
			return id;
	}
	/* Pages are often first touched by memset or memcpy. */
	return place_python_line(dictionary, stack)
		       ?: place_past_allocator(dictionary,
					       pool == POOL_RESIDENT
						       ? place_past_libc(dictionary, stack)
						       : stack);
}

void leaks_find(struct leaks *leaks, const struct pool *pool, struct leak_search *search)
{
	struct table by_type = {}, by_line = {};

	leaks->rows = judge(leaks, pool, search);
	vec_for_each(leak, &leaks->rows) {
		uint32_t blamed = line_to_blame(search->dictionary, leak->stack, pool->kind);
		struct leak *line = table_get(
			&by_line,
			(&(struct group_key){ leak->kind,
					      search->dictionary->stacks.items[blamed].frame }),
			struct leak);

		if (!line->stack)
			line->stack = blamed;
		add_to(line, leak);
		add_to(table_get(&by_type, (&(struct group_key){ leak->kind, leak->type }),
				 struct leak),
		       leak);
	}
	leaks->by_type = listed(&by_type);
	leaks->by_line = listed(&by_line);
}

void leaks_cleanup(struct leaks *leaks)
{
	vec_free(&leaks->rows);
	vec_free(&leaks->by_type);
	vec_free(&leaks->by_line);
}
