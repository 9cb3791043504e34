/* The budget's policy, on simulated jobs whose costs are known. */
#include "record/budget.h"

#include <math.h>

#include "sources/memory/fault_period.h"
#include "support/fixture.h"

#define REVIEW_NS (50.0 * NS_PER_MS)
#define RUN_NS (60.0 * NS_PER_S)
#define BUDGET 0.05

static const enum leeway leeways[SOURCE_IDS] = { [SOURCE_OPS] = LEEWAY_SCALES,
						 [SOURCE_SCHED] = LEEWAY_SCALES_LAST,
						 [SOURCE_IO] = LEEWAY_SCALES,
						 [SOURCE_HEAP] = LEEWAY_ALL_OR_NOTHING,
						 [SOURCE_TENSOR] = LEEWAY_ALL_OR_NOTHING };

/* Every thread is always busy, and some of them meet the probes. */
struct job {
	double threads;
	double probed_threads;
	double costs[SOURCE_IDS]; /* to a probed thread, for each nanosecond of its own work */
};

static double cost_of(const struct job *job)
{
	double cost = 0;

	for (enum source_id id = 0; id < SOURCE_IDS; id++)
		cost += job->costs[id];
	return cost;
}

static void cut(struct job *job, struct account *account)
{
	struct limits limits = account_limits(account, leeways);

	for (enum source_id id = 0; id < SOURCE_IDS; id++) {
		double kept_share = account_kept_share(account, id, limits.of[id]);

		if (kept_share >= 1)
			continue;
		job->costs[id] *= leeways[id] == LEEWAY_ALL_OR_NOTHING ? 0 : kept_share;
		account_note_cut(account, id);
	}
}

/* Returns by how much a probed thread was slowed. The job is left with the costs that were kept. */
static double simulate(struct job *job, double run_ns)
{
	struct account account = account_open(ALLOWANCE_NS);
	double work_ns = 0;

	for (int i = 0; i < run_ns / REVIEW_NS; i++) {
		double own_ns = REVIEW_NS / (1 + cost_of(job));
		struct statement statement = { REVIEW_NS };

		for (enum source_id id = 0; id < SOURCE_IDS; id++)
			statement.cost_ns[id] = job->costs[id] * own_ns * job->probed_threads;
		statement.income_ns = budget_share(100 * BUDGET) *
				      (budget_bearable_ns(job->threads * REVIEW_NS, REVIEW_NS,
							  1 / job->probed_threads) -
				       (REVIEW_NS - own_ns) * job->probed_threads);
		account_settle(&account, &statement);
		if (account.credit_ns < 0)
			cut(job, &account);
		work_ns += own_ns;
	}
	return run_ns / work_ns - 1;
}

TEST(threads_that_spin_buy_no_probes_for_the_one_that_works)
{
	double alone = simulate(&(struct job){ 1, 1, { [SOURCE_OPS] = 0.6 } }, RUN_NS);

	assert_between(alone, BUDGET / 2, BUDGET);
	for (int threads = 2; threads <= 256; threads++)
		assert_between(
			simulate(&(struct job){ threads, 1, { [SOURCE_OPS] = 0.6 } }, RUN_NS),
			alone, alone);
}

TEST(a_cost_that_every_thread_can_bear_is_not_cut)
{
	for (int threads = 1; threads <= 256; threads++) {
		struct job job = { threads, threads, { [SOURCE_OPS] = 0.03 } };

		simulate(&job, RUN_NS);
		assert_between(job.costs[SOURCE_OPS], 0.03, 0.03);
	}
}

TEST(a_small_program_is_not_cut_however_dear)
{
	struct job job = { 1, 1, { [SOURCE_HEAP] = 3 } };

	simulate(&job, 2 * REVIEW_NS);
	assert_between(job.costs[SOURCE_HEAP], 3, 3);
	simulate(&job, 3 * REVIEW_NS);
	assert_between(job.costs[SOURCE_HEAP], 0, 0);
}

TEST(a_source_that_comes_off_leaves_its_part_to_the_others)
{
	struct job job = { 1,
			   1,
			   { [SOURCE_HEAP] = 1, [SOURCE_TENSOR] = 0.005, [SOURCE_OPS] = 0.03 } };

	simulate(&job, RUN_NS);
	assert_between(job.costs[SOURCE_HEAP], 0, 0);
	assert_between(job.costs[SOURCE_TENSOR], 0.005, 0.005);
	assert_between(job.costs[SOURCE_OPS], 0.03, 0.03);
}

TEST(any_mix_of_costs_keeps_the_budget_and_spares_the_cheap)
{
	unsigned short seed[3] = { 19, 5, 2027 };

	for (int round = 0; round < 500; round++) {
		struct job job = { .threads = floor(1 + 256 * erand48(seed)) }, wanted;

		job.probed_threads = floor(1 + job.threads * erand48(seed));
		for (enum source_id id = 0; id < SOURCE_IDS; id++)
			job.costs[id] = leeways[id] ? pow(10, 0.5 - 4 * erand48(seed)) : 0;
		job.costs[SOURCE_CPU] = 0.005 * erand48(seed);
		wanted = job;
		assert_between(simulate(&job, RUN_NS), 0, BUDGET);
		for (enum source_id id = 0; id < SOURCE_IDS; id++) {
			if (wanted.costs[id] < BUDGET / 50)
				assert_between(job.costs[id], wanted.costs[id], wanted.costs[id]);
		}
	}
}

TEST(rests_pay_for_turns_and_end_within_a_second)
{
	for (int percent = 5; percent < 100; percent++) {
		double rest_ns = (double)budget_rest_ns(TURN_NS, percent / 100.0);

		assert_between(100 * TURN_NS / (TURN_NS + rest_ns), 1, percent);
	}
	assert_int_equal(budget_rest_ns(TURN_NS, 0), NS_PER_S);
}

/* Returns the period after that many reviews, with this many page faults a second. */
static uint32_t fault_for(struct fault_period *state, int reviews, double rate, bool has_huge_pages)
{
	uint32_t period = state->is_flooded ? FLOOD_FAULT_PERIOD : 1;

	while (reviews--) {
		double counts =
			rate * REVIEW_NS / NS_PER_S * (1 + (double)COUNTS_PER_FAULT_RUN / period);

		period = fault_period_next(state,
					   (struct fault_news){ (uint64_t)REVIEW_NS,
								(uint64_t)(counts * FAULT_COUNT_NS),
								has_huge_pages },
					   100 * BUDGET);
	}
	return period;
}

TEST(only_a_lasting_flood_of_small_page_faults_is_thinned)
{
	struct fault_period state = {};

	assert_int_equal(fault_for(&state, 1000, 20e3, false), 1);
	assert_int_equal(fault_for(&state, 2, 500e3, false), 1);
	assert_int_equal(fault_for(&state, 3, 500e3, false), FLOOD_FAULT_PERIOD);
	assert_int_equal(fault_for(&state, 1000, 30e3, false), FLOOD_FAULT_PERIOD);
	assert_int_equal(fault_for(&state, 100, 0, false), 1);
	assert_int_equal(fault_for(&state, 10, 500e3, false), FLOOD_FAULT_PERIOD);
	assert_int_equal(fault_for(&state, 1, 500e3, true), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(threads_that_spin_buy_no_probes_for_the_one_that_works),
		IN_FIXTURE(a_cost_that_every_thread_can_bear_is_not_cut),
		IN_FIXTURE(a_small_program_is_not_cut_however_dear),
		IN_FIXTURE(a_source_that_comes_off_leaves_its_part_to_the_others),
		IN_FIXTURE(any_mix_of_costs_keeps_the_budget_and_spares_the_cheap),
		IN_FIXTURE(rests_pay_for_turns_and_end_within_a_second),
		IN_FIXTURE(only_a_lasting_flood_of_small_page_faults_is_thinned),
	};

	return RUN_TESTS(tests);
}
