/* What one process holds of one site in one epoch, and whether that looks like a leak. */
#pragma once

#include "base/trend.h"
#include "pool_kind.h"

struct amount {
	uint64_t bytes;
	uint64_t blocks;
	uint64_t records; /* fewer than the blocks, if they are sampled */
};

enum ending {
	ENDED_BY_EXIT,
	ENDED_BY_EXEC,
	ENDED_BY_GOVERNOR,
	ENDED_WITH_RECORDING,
};

/* The time for which a process was traced without a break. */
struct stretch {
	uint64_t process;
	uint64_t start_ns;
	uint64_t end_ns;
	enum ending ending;
	bool is_for_growth;
	uint64_t allocations; /* so far: a clock that stands still while it is idle */
	uint64_t unmatched_frees;
};

struct holding {
	struct pool_site *site;
	struct amount held;
	double births_ns; /* summed over the blocks held */
	bool has_samples;
	struct amount most;
	uint64_t age_at_most_ns;
	struct trend trend;
	uint64_t first_allocation; /* by the stretch's clock */
	uint64_t last_allocation;
	struct level before_free;
};

/* A site that may be leaking. leaks.c decides, by what its process did. */
struct suspect {
	struct pool_site *site;
	uint64_t process;
	struct amount amount;
	uint64_t age_ns; /* the mean */
	struct growth growth;
	uint64_t grew_until_ns;
	uint64_t end_ns;
	bool needs_resident_growth;
	bool is_unfreed;
	struct amount unfreed;
	uint64_t unfreed_age_ns;
};

typedef vec(struct suspect) suspect_vec;

void holding_keep(struct holding *holding, struct stretch *stretch, struct amount amount,
		  uint64_t time_ns);
/* Adds blocks from before the capture, whose age counts from its start. */
void holding_inherit(struct holding *holding, struct amount amount);
/* Returns as much of the amount as it held. */
struct amount holding_release(struct holding *holding, struct amount amount, uint64_t time_ns,
			      uint64_t age_ns);
void holding_judge(const struct holding *holding, const struct stretch *stretch,
		   enum pool_kind pool, suspect_vec *suspects);
void holding_cleanup(struct holding *holding);
