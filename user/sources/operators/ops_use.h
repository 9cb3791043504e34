/* What each operator has done lately, from which the budget picks those that go to windows. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "ops_maps.h"

/* What an operator's calls can tell of steps, from the least to the most. */
enum step_evidence {
	SHOWS_NOTHING,
	SHOWS_WEIGHTS,
	SHOWS_TOKENS,
	SHOWS_STEPS, /* it is the user's marker, or the framework's */
};

/* What a group of a process has done since it was last asked for. */
struct group_use {
	double calls;
	double total_ns;
	double least_self_ns; /* of one call, which no preemption inflates; or 0 */
	/* Its rarest operator that comes at even intervals, by name key, or 0. */
	uint64_t boundary_key;
	double boundary_calls;
	enum step_evidence evidence;
	uint32_t group;
};

typedef vec(struct group_use) group_use_vec;

struct ops_use {
	struct table operators; /* struct operator_use, by name key */
	struct table clocks;	/* the calls that each process has ended, by its id */
};

/* It lasts until its process is forgotten. */
struct operator_use *ops_use_add_operator(struct ops_use *use, uint64_t name_key, uint32_t process,
					  uint32_t group, enum step_evidence evidence);
/* Call it for the calls of a process in their order, and only for probes that are always on. */
void ops_use_add_call(struct operator_use *called, uint64_t self_ns);
/* Before ops_use_take(), pass it the totals of every node, described or not. */
void ops_use_add_totals(struct ops_use *use, uint32_t process, const struct node_totals *totals);
/* The caller frees it. */
group_use_vec ops_use_take(struct ops_use *use, uint32_t process);
/* These two take a table whose keys are the ids. */
void ops_use_note_moved(struct ops_use *use, uint32_t process, const struct table *groups);
void ops_use_forget(struct ops_use *use, const struct table *processes);
void ops_use_cleanup(struct ops_use *use);
