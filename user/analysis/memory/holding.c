#include "analysis/memory/holding.h"

#define SITE_GROWTH ((struct growth_rule){ 200 * NS_PER_MS, 64 << 10, 6 })
#define SAMPLED_SITE_GROWTH ((struct growth_rule){ 200 * NS_PER_MS, 0, 12 })
/* A site that leaks holds little but what it has leaked, unlike a large cache that wavers. */
#define MIN_LEAKED_SHARE 0.3
/* A site has stopped growing if the process has made this share of its allocations since. */
#define MAX_LATER_SHARE 0.2

static uint64_t mean_age_ns(const struct holding *holding, uint64_t time_ns)
{
	double age_ns = (double)time_ns - holding->births_ns / (double)MAX(holding->held.blocks, 1);

	return (uint64_t)MIN(MAX(age_ns, 0), (double)time_ns);
}

void holding_inherit(struct holding *holding, struct amount amount)
{
	holding->held.bytes += amount.bytes;
	holding->held.blocks += amount.blocks;
	holding->held.records += amount.records;
}

/* The trend gets the level just before each allocation, so frees at exit never enter it. */
void holding_keep(struct holding *holding, struct stretch *stretch, struct amount amount,
		  uint64_t time_ns)
{
	bool is_resize =
		holding->before_free.time_ns && time_ns - holding->before_free.time_ns <= 1;
	struct level level =
		is_resize ? holding->before_free
			  : (struct level){ time_ns, holding->held.bytes, holding->held.records };

	level.work = holding->last_allocation = ++stretch->allocations;
	trend_add(&holding->trend, level);
	if (!holding->first_allocation)
		holding->first_allocation = holding->last_allocation;
	holding_inherit(holding, amount);
	holding->births_ns += (double)time_ns * (double)amount.blocks;
	if (holding->held.bytes >= holding->most.bytes) {
		holding->most = holding->held;
		holding->age_at_most_ns = mean_age_ns(holding, time_ns);
	}
}

struct amount holding_release(struct holding *holding, struct amount amount, uint64_t time_ns,
			      uint64_t age_ns)
{
	holding->before_free =
		(struct level){ time_ns, holding->held.bytes, holding->held.records };
	amount.bytes = MIN(amount.bytes, holding->held.bytes);
	amount.blocks = MIN(amount.blocks, holding->held.blocks);
	holding->held.bytes -= amount.bytes;
	holding->held.blocks -= amount.blocks;
	holding->held.records -= MIN(amount.records, holding->held.records);
	holding->births_ns -= (double)(time_ns - MIN(age_ns, time_ns)) * (double)amount.blocks;
	return amount;
}

static struct growth growth_of(const struct holding *holding, const struct stretch *stretch,
			       enum pool_kind pool)
{
	struct growth growth = trend_growth(
		&holding->trend, holding->has_samples ? SAMPLED_SITE_GROWTH : SITE_GROWTH);
	double leaked_bytes = growth.bytes_per_s * (double)growth.span_ns / NS_PER_S;

	if (leaked_bytes < (double)holding->trend.last.bytes * MIN_LEAKED_SHARE ||
	    (double)(stretch->allocations - holding->last_allocation) >
		    (double)(stretch->allocations - holding->first_allocation) * MAX_LATER_SHARE)
		return (struct growth){};
	/* The first epoch is mostly cut short during start-up, when everything grows. */
	if (stretch->ending == ENDED_BY_EXEC ||
	    ((pool == POOL_RESIDENT ||
	      (stretch->ending == ENDED_BY_GOVERNOR && !stretch->is_for_growth)) &&
	     growth.span_ns < RESIDENT_GROWTH_NS))
		return (struct growth){};
	return growth;
}

void holding_judge(const struct holding *holding, const struct stretch *stretch,
		   enum pool_kind pool, suspect_vec *suspects)
{
	struct suspect suspect = {
		.site = holding->site,
		.process = stretch->process,
		.amount = holding->most,
		.age_ns = holding->age_at_most_ns,
		.growth = growth_of(holding, stretch, pool),
		.grew_until_ns = holding->trend.last.time_ns,
		.end_ns = stretch->end_ns,
		/* A cache that replaces older blocks seems to grow: its frees are unmatched. */
		.needs_resident_growth = pool == POOL_RESIDENT ||
					 stretch->ending == ENDED_BY_GOVERNOR ||
					 stretch->unmatched_frees > holding->most.blocks / 2,
		.is_unfreed = stretch->ending == ENDED_BY_EXIT && pool != POOL_RESIDENT &&
			      holding->held.blocks,
		.unfreed = holding->held,
		.unfreed_age_ns = mean_age_ns(holding, stretch->end_ns),
	};

	if (suspect.growth.span_ns || suspect.is_unfreed)
		vec_push(suspects, suspect);
}

void holding_cleanup(struct holding *holding)
{
	trend_cleanup(&holding->trend);
}
