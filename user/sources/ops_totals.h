/* Copies the kernel's totals for each process's operators into the capture. */
#pragma once

#include "sources/ops_plan.h"

struct ops_ledger {
	struct source *source;
	const struct ops_planner *planner;
	int map;
	struct table entries; /* by struct op_key */
	id_vec ended;	      /* processes whose totals the next flush removes */
};

void ops_ledger_flush(struct ops_ledger *ledger, uint64_t time_ns);

/* The shortest operators, without which the process's recent cost would be kept_share of itself. */
id_vec ops_ledger_pick_shortest(struct ops_ledger *ledger, uint32_t process, double kept_share);

/* op 0 stands for all of the process's operators. */
void ops_ledger_caveat(struct ops_ledger *ledger, uint32_t process, uint32_t op,
		       const char *reason);

void ops_ledger_cleanup(struct ops_ledger *ledger);
