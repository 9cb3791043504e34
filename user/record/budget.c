#include "record/budget.h"

#include <math.h>

#define AIM 0.8
#define FADING_NS (225.0 * NS_PER_MS)
/* However much the others take, the sources that can be cut share this much of the income. */
#define MIN_SHARE 0.125
#define FIRST_CLAIM_SHARE 0.7
/* Probes take a moment to come off, and that cost must not bring the next cut. */
#define GRACE_NS (10.0 * NS_PER_MS)
/* A few turns tell nearly as much as twice as many, so they take only this much of their limit. */
#define TURNS_AIM 0.5
#define MIN_REST_NS (100.0 * NS_PER_MS)
/* A program that has calmed down, or has hung, is seen again within this time. */
#define MAX_REST_NS (1.0 * NS_PER_S)

double budget_share(double budget_percent)
{
	return budget_percent / 100 * AIM;
}

double budget_bearable_ns(double work_ns, double elapsed_ns, double worst_share)
{
	return fmax(fmin(work_ns, elapsed_ns / worst_share), 0);
}

double budget_fading(double elapsed_ns)
{
	return exp(-elapsed_ns / FADING_NS);
}

double statement_balance_ns(const struct statement *statement)
{
	double balance_ns = statement->income_ns - statement->other_cost_ns;

	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		balance_ns -= statement->cost_ns[id];
	return balance_ns;
}

void account_settle(struct account *account, const struct statement *statement)
{
	struct statement *recent = &account->recent;
	double fading = budget_fading(statement->elapsed_ns);

	recent->elapsed_ns = recent->elapsed_ns * fading + statement->elapsed_ns;
	recent->income_ns = recent->income_ns * fading + statement->income_ns;
	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		recent->cost_ns[id] = recent->cost_ns[id] * fading + statement->cost_ns[id];
	account->credit_ns =
		fmin(fmax(account->credit_ns + statement_balance_ns(statement), -ALLOWANCE_NS),
		     account->allowance_ns);
}

/* The most that any one of the wants can have, if together they are to fit. */
static double fair_level(const double *wants, double supply)
{
	double level = 0, before;

	/* Each round meets those that are under the level, and shares what is left among the rest.
	 */
	do {
		double left = supply, unmet = 0;

		for (enum source_id id = 0; id < SOURCE_IDS; id++) {
			left -= wants[id] <= level ? wants[id] : 0;
			unmet += wants[id] > level;
		}
		before = level;
		level = unmet ? left / unmet : INFINITY;
	} while (level > before);
	return before;
}

struct limits account_limits(const struct account *account, const enum leeway *leeways)
{
	double wants[SOURCE_IDS], supply = 1, level;
	struct limits limits;
	enum source_id dropped;

	for (enum source_id id = 0; id < SOURCE_IDS; id++) {
		double want = account->recent.cost_ns[id] / fmax(account->recent.income_ns, 1);

		limits.of[id] = leeways[id] == LEEWAY_SCALES_LAST && want > FIRST_CLAIM_SHARE
					? FIRST_CLAIM_SHARE
					: INFINITY;
		wants[id] = leeways[id] && leeways[id] != LEEWAY_SCALES_LAST ? want : 0;
		supply -= fmin(want, limits.of[id]) - wants[id];
	}
	/* A source that must come off altogether leaves its part to the others. */
	do {
		level = fair_level(wants, fmax(supply, MIN_SHARE));
		dropped = SOURCE_IDS;
		for (enum source_id id = 0; id < SOURCE_IDS; id++) {
			if (leeways[id] == LEEWAY_ALL_OR_NOTHING && wants[id] > level &&
			    (dropped == SOURCE_IDS || wants[id] > wants[dropped]))
				dropped = id;
		}
		if (dropped < SOURCE_IDS) {
			limits.of[dropped] = level;
			wants[dropped] = 0;
		}
	} while (dropped < SOURCE_IDS);
	for (enum source_id id = 0; id < SOURCE_IDS; id++) {
		if (wants[id] > level)
			limits.of[id] = level;
	}
	return limits;
}

double account_kept_share(const struct account *account, enum source_id source, double limit)
{
	double cost_ns = account->recent.cost_ns[source];

	return cost_ns > 0 ? limit * fmax(account->recent.income_ns, 1) / cost_ns : INFINITY;
}

void account_note_cut(struct account *account, enum source_id source)
{
	account->recent.cost_ns[source] = 0;
	account->credit_ns = fmax(account->credit_ns, GRACE_NS);
}

double account_lasts_ns(const struct account *account, const struct statement *statement)
{
	double balance_ns = statement_balance_ns(statement);

	return balance_ns < 0 && account->credit_ns > 0
		       ? account->credit_ns / -balance_ns * statement->elapsed_ns
		       : INFINITY;
}

uint64_t budget_rest_ns(double turn_ns, double kept_share)
{
	return (uint64_t)fmin(fmax(turn_ns / (kept_share * TURNS_AIM) - turn_ns, MIN_REST_NS),
			      MAX_REST_NS);
}
