#include "sources/memory/fault_period.h"

#include <math.h>

/* Faults may take this part of the budget, after an allowance that fills about 400 MiB. */
#define SHARE_OF_BUDGET 0.2
#define ALLOWANCE_NS 40e6

static double cost_of_fault_ns(uint32_t period)
{
	return FAULT_COUNT_NS * (1 + (double)COUNTS_PER_FAULT_RUN / period);
}

uint32_t fault_period_next(struct fault_period *period, struct fault_news news,
			   double budget_percent)
{
	double faults = (double)news.cost_ns /
			cost_of_fault_ns(period->is_flooded ? FLOOD_FAULT_PERIOD : 1);
	double excess_ns = period->excess_ns + faults * cost_of_fault_ns(1) -
			   (double)news.elapsed_ns * budget_percent / 100 * SHARE_OF_BUDGET;

	/* If its fault were passed over, a huge page would go to the stack of some small one. */
	period->excess_ns = news.had_huge_page ? 0 : fmin(fmax(excess_ns, 0), ALLOWANCE_NS);
	if (period->excess_ns == 0 || period->excess_ns == ALLOWANCE_NS)
		period->is_flooded = period->excess_ns > 0;
	return period->is_flooded ? FLOOD_FAULT_PERIOD : 1;
}
