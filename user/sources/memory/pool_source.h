/*
 * What the sources of traced pools share: probes on a process's allocators, in epochs. In `auto`,
 * the governor ends the first, and steady growth opens short ones after that.
 */
#pragma once

#include "sources/memory/allocator.h"
#include "sources/memory/live_blocks.h"
#include "sources/probes/links.h"

struct pool_source {
	struct source base;
	enum pool_kind kind;
	struct image *hidden; /* whose frames are dropped from the inner end of stacks */

	struct pool_bpf *bpf;
	struct pool_source *owner; /* the first pool to load, whose object all of them share */
	uint32_t last_epoch;	   /* only the owner's is used */
	struct table traced;	   /* by process id */
	struct table dead_generations;
	uint64_t dead_blocks;
	uint64_t past_cost_ns; /* of accounts that are closed */
	uint64_t lost_stacks;
	struct table costly_programs; /* its keys are the names of those whose epoch was ended */
	bool has_probed_growth;
};

/* Each is for a `plan` hook. */
void pool_plan_add(struct pool_source *pool, struct probe_plan *plan, struct image *image,
		   const allocator_function_vec *functions);
void pool_plan_add_usdt(struct pool_source *pool, struct probe_plan *plan, struct probe_point point,
			enum pool_call call);

/* Probes the mapping by its plan. Returns whether it has had them for as long as it could run. */
bool pool_source_arm(struct pool_source *pool, struct process *process,
		     const struct mapping *mapping, enum arming arming);

/* For a source_ops table. */
int pool_source_load(struct source *source, struct error *err);
void pool_source_disarmed(struct source *source, struct process *process,
			  const struct caveat *loss);
void pool_source_keeper_died(struct source *source);
void pool_source_consume(struct source *source, struct process *process, const struct event *event);
void pool_source_tick(struct source *source, uint64_t time_ns);
struct process_cost pool_source_cost(struct source *source, const struct process *process);
void pool_source_reduce(struct source *source, struct process *process, double kept_share);
void pool_source_end_program(struct source *source, struct process *process, uint64_t time_ns);
void pool_source_flush(struct source *source, uint64_t time_ns);
void pool_source_destroy(struct source *source);

#define POOL_SOURCE_HOOKS                                                       \
	.size_bytes = sizeof(struct pool_source), .needs_uprobes = true,        \
	.set_active = source_note_older_blocks, .consume = pool_source_consume, \
	.tick = pool_source_tick, .process_cost = pool_source_cost,             \
	.leeway = LEEWAY_ALL_OR_NOTHING, .reduce = pool_source_reduce,          \
	.disarmed = pool_source_disarmed, .flush = pool_source_flush,           \
	.destroy = pool_source_destroy
