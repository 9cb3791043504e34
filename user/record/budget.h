/*
 * The budget's policy, as pure functions. An account earns a share of some work, and pays for what
 * the sources cost. While it has credit, nothing is cut. Without, its income is shared among the
 * sources: each that wants less than an equal part has what it wants.
 */
#pragma once

#include "base/util.h"
#include "capture/source_id.h"
#include "sources/leeway.h"

/* The most credit that an account can have, and what it begins with, so small programs are exact.
 */
#define ALLOWANCE_NS (100.0 * NS_PER_MS)
/* The same for bystanders. A neighbour's burst of a million system calls must not spoil a
 * recording. */
#define BYSTANDERS_ALLOWANCE_NS (500.0 * NS_PER_MS)
/* The hooks of the sources that rest are on for this long at a time. */
#define TURN_NS (20 * NS_PER_MS)

/* What has happened since an account's last review. */
struct statement {
	double elapsed_ns;
	double income_ns;
	double cost_ns[SOURCE_IDS];
	double other_cost_ns; /* that keeps a limit of its own. It is paid for, and never cut */
};

struct account {
	double allowance_ns;
	double credit_ns;
	struct statement recent; /* their sum, in which the older ones fade */
};

/* What each source may cost, as a share of an account's income. INFINITY needs no cut. */
struct limits {
	double of[SOURCE_IDS];
};

/* Of the work, the share that accounts earn under that --budget. The rest is a margin. */
double budget_share(double budget_percent);

/*
 * The work that a process earns by. Its CPU time counts only as far as the worst thread can bear
 * the delay, which is worst_share of all of its threads'. So threads that spin earn it nothing.
 */
double budget_bearable_ns(double work_ns, double elapsed_ns, double worst_share);

/* How much is left of a recent sum after that time. */
double budget_fading(double elapsed_ns);

double statement_balance_ns(const struct statement *statement);

static inline struct account account_open(double allowance_ns)
{
	return (struct account){ allowance_ns, allowance_ns };
}

void account_settle(struct account *account, const struct statement *statement);
/* The limits that its recent costs call for, whatever its credit. */
struct limits account_limits(const struct account *account, const enum leeway *leeways);
/* The share of its recent cost that the source may keep under that limit. 1 or more is all. */
double account_kept_share(const struct account *account, enum source_id source, double limit);
/* Call it once the source has been cut. */
void account_note_cut(struct account *account, enum source_id source);
/* How long its credit will last at the rate of its latest statement, or INFINITY. */
double account_lasts_ns(const struct account *account, const struct statement *statement);

/* How long hooks rest after a turn, if they may keep that share of what they cost when on. */
uint64_t budget_rest_ns(double turn_ns, double kept_share);
