/* Keeps a process's operator probes within the budget, by moving short operators to windows. */
#pragma once

#include "sources/operators/ops_process.h"

/* Moves operators to windows, until the rest cost kept_share of what all did. */
void ops_budget_reduce(struct ops_prober *prober, struct ops_process *traced, double kept_share);

/* Replaces the process's links, after the set of operators that stay on has changed. */
void ops_budget_relink(struct ops_prober *prober, struct ops_process *traced);
