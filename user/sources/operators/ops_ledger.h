/* Describes the kernel's nodes of operator calls in the capture, and copies their totals there. */
#pragma once

#include "sources/operators/ops_plan.h"

#define OPS_REDUCED_REASON "its probes came off to keep the budget; --ops exact keeps them on"

struct ops_ledger {
	struct source *source;
	const struct ops_planner *planner;
	int node_map;
	int histogram_map;
	__u64 *node_count;  /* the kernel's */
	struct table nodes; /* by the kernel's key, like the next */
	struct table histograms;
	uint32_t last_id;
	struct table ended; /* its keys are the processes whose nodes the next flush removes */
};

/* What a unit of a process has done lately, outside of windows. */
struct unit_use {
	uint32_t unit;
	double calls;
	double total_ns;
	/* Its rarest operator that still came again and again, by name key, or 0. */
	uint64_t pacer;
	double pacer_calls;
};

typedef vec(struct unit_use) unit_use_vec;

/* scale is the id by which a windowed node is to be scaled. */
void ops_ledger_add_node(struct ops_ledger *ledger, const struct process *process,
			 struct runtime_facts *facts, const struct node_event *event,
			 uint32_t scale);
void ops_ledger_add_span(struct ops_ledger *ledger, const struct span_event *event);
void ops_ledger_flush(struct ops_ledger *ledger, uint64_t time_ns);

/* The caller frees it. Each call starts "lately" anew. */
unit_use_vec ops_ledger_take_use(struct ops_ledger *ledger, uint32_t process);

/* Says of each operator that has been seen in those units that its probes have come off. */
void ops_ledger_mark_moved(struct ops_ledger *ledger, uint32_t process, const id_vec *units,
			   uint32_t scale);

/* name is a string, and 0 stands for all of the process's operators. */
void ops_ledger_caveat(struct ops_ledger *ledger, uint32_t process, uint32_t name,
		       const char *reason);
void ops_ledger_cleanup(struct ops_ledger *ledger);
