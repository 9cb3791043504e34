/* Matching collectives across ranks, and finding stragglers, in jobs whose every moment is known.
 */
#include "support/ranks.h"
#include "support/synthetic.h"

#define MAX_RANKS 4
#define STEPS 20
#define SHARED_MS 60
#define TRANSFER_MS 2
#define MAIN "<module>@/app/train.py:90;"
#define EXTRA MAIN "preprocess@/app/train.py:7"
#define SHARED MAIN "compute@/app/train.py:12"
#define IMPORT MAIN "_find_and_load@<frozen importlib._bootstrap>:1178"
#define HELD MAIN "all_reduce@/venv/site-packages/torch/distributed/distributed_c10d.py:9"

/* In each step a rank does its extra work, then the work that all share, and then an allreduce. */
struct job {
	int size;
	double extra_ms[STEPS][MAX_RANKS];
	double start_ms;
	enum {
		EXTRA_COMPUTES,
		EXTRA_WAITS_FOR_CPU,
		EXTRA_IMPORTS
	} extra;
	int first_step[MAX_RANKS]; /* whose collective is recorded */
	uint32_t first_pid;
};

static struct job job_with_late_rank(int size, int late, double extra_ms)
{
	struct job job = { size, .first_pid = 200 };

	for (int step = 0; step < STEPS; step++)
		job.extra_ms[step][late] = extra_ms;
	return job;
}

static struct synth *begin(struct fixture *fx)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "collectives", STATUS_EXACT, NULL);
	return s;
}

static void spend_extra(struct synth *s, const struct job *job, double from_ms, double to_ms)
{
	if (to_ms > from_ms && job->extra == EXTRA_WAITS_FOR_CPU)
		synth_wait_for_cpu(s, from_ms, to_ms);
	else if (to_ms > from_ms)
		synth_run(s, from_ms, to_ms, job->extra == EXTRA_IMPORTS ? IMPORT : EXTRA);
}

/* No thread wakes another, as between hosts. Returns when the job ends. */
static double add_rank(struct synth *s, const struct job *job, int rank)
{
	struct synth_member member = { rank, job->size, .sequence = job->first_step[rank] };
	double at_ms = job->start_ms;

	synth_process(s, at_ms, job->first_pid + rank, "python");
	for (int step = 0; step < STEPS; step++) {
		double shared_from_ms = at_ms + job->extra_ms[step][rank], end_ms = 0;

		for (int i = 0; i < job->size; i++)
			end_ms = MAX(end_ms,
				     at_ms + job->extra_ms[step][i] + SHARED_MS + TRANSFER_MS);
		spend_extra(s, job, at_ms, shared_from_ms);
		synth_run(s, shared_from_ms, shared_from_ms + SHARED_MS, SHARED);
		synth_block(s, shared_from_ms + SHARED_MS, end_ms, WAIT_NETWORK, HELD);
		if (step >= job->first_step[rank])
			synth_allreduce(s, shared_from_ms + SHARED_MS, end_ms, &member);
		at_ms = end_ms;
	}
	return at_ms;
}

/* `ranks` has a bit for each that is recorded. */
static double add_ranks(struct synth *s, const struct job *job, unsigned int ranks)
{
	double end_ms = 0;

	for (int rank = 0; rank < job->size; rank++) {
		if (ranks >> rank & 1)
			end_ms = add_rank(s, job, rank);
	}
	return end_ms;
}

static const cJSON *report_of(struct fixture *fx, struct job job, unsigned int ranks)
{
	struct synth *s = begin(fx);

	return synth_report(s, add_ranks(s, &job, ranks));
}

static void save_host(struct fixture *fx, struct job job, unsigned int ranks, const char *name,
		      double clock_ms)
{
	struct synth *s = begin(fx);

	s->host = name;
	s->start_ms = clock_ms;
	synth_save(s, add_ranks(s, &job, ranks), name);
}

static double on_path_ns(const cJSON *report, const char *kind)
{
	double total_ns = 0;
	const cJSON *part;

	cJSON_ArrayForEach(part, at(report, "path.parts")) {
		if (strcmp(text(part, "kind"), kind) == 0)
			total_ns += number(part, "total_ns");
	}
	return total_ns;
}

/* Rank 0 waits while rank 1 is in compute(), which is not what makes that late. */
TEST(the_late_rank_is_named_with_the_line_that_only_it_has)
{
	const cJSON *report = report_of(fx, job_with_late_rank(2, 1, 40), ~0);
	const cJSON *finding = assert_straggler(report, 1);

	assert_first_finding(report, "straggler");
	assert_figure(finding, "pid", 201);
	assert_figure(finding, "evidence.extra_ns", (STEPS - 1) * 40 * MS);
	assert_figure(finding, "max_gain_ns", (STEPS - 1) * (40 + TRANSFER_MS) * MS);
	assert_figure(finding, "evidence.waking_ns", (STEPS - 1) * TRANSFER_MS * MS);
	assert_contains(
		text(finding, "summary"),
		fixture_keep(fx, string_printf("waiting for %d ms in collectives, and waking them "
					       "takes up to %d.0 ms more",
					       (STEPS - 1) * 40, (STEPS - 1) * TRANSFER_MS)));
	assert_text(report, "collectives.0.name", "allreduce");
	assert_text(report, "collectives.0.backend", "gloo");
	assert_figure(report, "collectives.0.rank", 0);
	assert_figure(report, "collectives.0.calls", STEPS);
	assert_figure(report, "collectives.0.bytes", STEPS * 1024);
	assert_figure(report, "collectives.0.total_ns", STEPS * 42 * MS);
	assert_figure(report, "ranks.0.collective_wait_ns", STEPS * 42 * MS);
	assert_figure(report, "ranks.1.collective_wait_ns", STEPS * 2 * MS);
	assert_length(report, "collective_matching.waits", 1);
	assert_figure(report, "collective_matching.waits.0.late_rank", 1);
	assert_figure(report, "collective_matching.waits.0.total_ns", STEPS * 40 * MS);
	assert_figure(report, "collective_matching.unmatched_calls", 0);
	assert_int_equal(on_path_ns(report, "network"), STEPS * TRANSFER_MS * MS);
	assert_int_equal(on_path_ns(report, "cpu"), STEPS * 100 * MS);
}

TEST(a_late_rank_0_is_found_and_its_line_is_not_also_a_hot_line)
{
	const cJSON *report = report_of(fx, job_with_late_rank(2, 0, 200), ~0);

	assert_straggler(report, 0);
	assert_no_finding(report, "hot_line");
}

TEST(a_ranks_child_has_its_rank)
{
	struct job job = job_with_late_rank(2, 1, 40);
	struct synth *s = begin(fx);
	double end_ms = add_ranks(s, &job, ~0);
	uint64_t parent = s->process;
	struct record *start;

	synth_process(s, 100, 500, "worker");
	start = synth_wait_for_cpu(s, 100, 101);
	start->state.waker_process = parent;
	start->state.waker_tid = 201;
	assert_figure(row(synth_report(s, end_ms), "processes", "name", "worker"), "rank", 1);
}

TEST(the_gain_reaches_only_to_the_next_slowest_rank)
{
	struct job job = job_with_late_rank(4, 2, 100);

	for (int step = 0; step < STEPS; step++)
		job.extra_ms[step][3] = 30;
	assert_figure(assert_straggler(report_of(fx, job, ~0), 2), "max_gain_ns",
		      (STEPS - 1) * (70 + TRANSFER_MS) * MS);
}

TEST(turns_one_long_round_start_up_and_a_lack_of_cpus_make_no_straggler)
{
	struct job by_turns = job_with_late_rank(2, 0, 0), once = by_turns;
	struct job starved = job_with_late_rank(2, 1, 60), importing = starved;
	const cJSON *report;

	for (int step = 0; step < STEPS; step++)
		by_turns.extra_ms[step][step % 3 != 0] = 60;
	report = report_of(fx, by_turns, ~0);
	assert_no_finding(report, "straggler");
	assert_length(report, "collective_matching.waits", 2);
	once.extra_ms[5][1] = 3000;
	assert_no_finding(report_of(fx, once, ~0), "straggler");
	starved.extra = EXTRA_WAITS_FOR_CPU;
	assert_no_finding(report_of(fx, starved, ~0), "straggler");
	importing.extra = EXTRA_IMPORTS;
	assert_no_finding(report_of(fx, importing, ~0), "straggler");
}

TEST(one_long_round_of_another_rank_hides_no_straggler)
{
	struct job job = job_with_late_rank(2, 1, 100);

	job.extra_ms[5][0] = 1200;
	assert_straggler(report_of(fx, job, ~0), 1);
}

TEST(ranks_that_were_probed_at_different_steps_are_matched_by_the_groups_count)
{
	struct job job = job_with_late_rank(2, 1, 40);
	const cJSON *report;

	job.first_step[0] = 2;
	job.first_step[1] = 5;
	report = report_of(fx, job, ~0);
	assert_straggler(report, 1);
	assert_figure(report, "collective_matching.waits.0.total_ns", (STEPS - 5) * 40 * MS);
	assert_figure(report, "collective_matching.unmatched_calls", 3);
}

/* Gives a report in which `change` has been applied to each of rank 1's calls. */
static const cJSON *report_with(struct fixture *fx, void (*change)(struct synth *, struct record *))
{
	struct job job = job_with_late_rank(2, 1, 40);
	struct synth *s = begin(fx);
	double end_ms = add_ranks(s, &job, ~0);

	vec_for_each(record, &s->records) {
		if (record->type == RECORD_COLLECTIVE && record->process == s->process)
			change(s, record);
	}
	return synth_report(s, end_ms);
}

static void drop_number(struct synth *s, struct record *record)
{
	record->collective.sequence = 0;
}

static void raise_number(struct synth *s, struct record *record)
{
	record->collective.sequence++;
}

static void rename_one(struct synth *s, struct record *record)
{
	if (record->collective.serial == 7)
		record->collective.name = synth_string(s, "barrier");
}

static void make_send(struct synth *s, struct record *record)
{
	record->collective.flags = COLLECTIVE_IS_POINT_TO_POINT;
	record->collective.sequence = record->collective.bytes = 0;
}

TEST(calls_without_numbers_or_whose_times_or_names_disagree_are_not_matched)
{
	void (*const changes[])(struct synth *, struct record *) = { drop_number, raise_number,
								     rename_one };
	const cJSON *report;

	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		report = report_with(fx, changes[i]);
		assert_no_finding(report, "straggler");
		assert_length(report, "collective_matching.waits", 0);
		assert_figure(report, "collective_matching.unmatched_calls", 2 * STEPS);
		assert_figure(report, "ranks.0.collective_wait_ns", STEPS * 42 * MS);
	}
	assert_contains(must(fx, "opscope report opscope.ops"), "not matched: 40");
	report = report_with(fx, make_send);
	assert_figure(report, "collective_matching.unmatched_calls", STEPS);
	assert_unknown(report, "collectives.1.bytes");
}

TEST(where_a_device_waits_only_the_order_of_the_calls_is_told)
{
	struct job job = job_with_late_rank(2, 1, 40);
	struct synth *s = begin(fx);
	double end_ms = add_ranks(s, &job, ~0);
	const cJSON *report;

	vec_for_each(record, &s->records) {
		if (record->type == RECORD_COLLECTIVE)
			record->collective.flags |= COLLECTIVE_IS_QUEUED;
	}
	report = synth_report(s, end_ms);
	assert_no_finding(report, "straggler");
	assert_unknown(report, "ranks.0.collective_wait_ns");
	assert_figure(report, "collective_matching.waits.0.late_rank", 1);
	assert_figure(report, "collective_matching.waits.0.calls", STEPS);
	assert_unknown(report, "collective_matching.waits.0.total_ns");
}

TEST(a_rank_is_not_blamed_when_a_missing_one_was_later)
{
	struct job job = job_with_late_rank(4, 1, 40);
	const cJSON *report = report_of(fx, job, 0x3);

	assert_text(assert_straggler(report, 1), "status", "partial");
	assert_text(report, "collective_matching.waits.0.status", "partial");
	for (int step = 0; step < STEPS; step++)
		job.extra_ms[step][3] = 80;
	assert_no_finding(report_of(fx, job, 0x3), "straggler");
}

TEST(two_jobs_in_one_capture_are_kept_apart)
{
	struct job late = job_with_late_rank(2, 1, 40), other = job_with_late_rank(2, 0, 0);
	struct synth *s = begin(fx);
	const cJSON *report;

	other.first_pid = 300;
	other.start_ms = 15;
	add_ranks(s, &other, ~0);
	report = synth_report(s, add_ranks(s, &late, ~0));
	assert_straggler(report, 1);
	assert_figure(report, "collective_matching.unmatched_calls", 0);
	assert_figure(report, "collective_matching.waits.0.pid", 200);

	s = begin(fx);
	add_ranks(s, &other, 0x1);
	report = synth_report(s, add_ranks(s, &late, 0x2));
	assert_length(report, "collective_matching.waits", 0);
}

TEST(hosts_whose_clocks_differ_are_aligned_by_the_ends_of_their_collectives)
{
	static const double clocks_ms[] = { 0, 25, -25, 730, -5000 };
	struct job job = job_with_late_rank(2, 1, 40);
	const cJSON *report;

	for (size_t i = 0; i < ARRAY_SIZE(clocks_ms); i++) {
		save_host(fx, job, 0x1, "a", 10000);
		save_host(fx, job, 0x2, "b", 10000 + clocks_ms[i]);
		report = json_of(fx, "report a b");
		assert_true(number(assert_straggler(report, 1), "share") > 0.35);
		assert_figure(report, "collective_matching.waits.0.total_ns", STEPS * 40 * MS);
		assert_text(report, "collective_matching.waits.0.status", "estimated");
		assert_int_equal(on_path_ns(report, "cpu"), STEPS * 100 * MS);
	}
	save_host(fx, job, 0x2, "b", 3600000);
	assert_length(json_of(fx, "report a b"), "collective_matching.waits", 0);
	save_host(fx, job_with_late_rank(2, 1, 90), 0x2, "b", 10000);
	assert_length(json_of(fx, "report a b"), "collective_matching.waits", 0);
}

/* Ranks 1 and 2 meet in a group of their own, and then ranks 0 and 1 in another. */
TEST(a_rank_that_is_late_for_having_waited_in_another_group_is_not_the_straggler)
{
	struct synth *s = begin(fx);
	const cJSON *report;

	for (int rank = 0; rank < 3; rank++) {
		struct synth_member inner = { rank - 1, 2, "1" }, outer = { rank, 2, "2" };

		synth_process(s, 0, 200 + rank, "python")->identity.rank = rank + 1;
		for (int at_ms = 0; at_ms < STEPS * 100; at_ms += 100) {
			int ready_ms = at_ms + (rank == 2 ? 90 : 20);

			synth_run(s, at_ms, at_ms + 20, SHARED);
			if (rank == 2)
				synth_run(s, at_ms + 20, ready_ms, EXTRA);
			synth_block(s, ready_ms, at_ms + 100, WAIT_NETWORK, HELD);
			if (rank > 0)
				synth_allreduce(s, ready_ms, at_ms + (rank == 2 ? 100 : 95),
						&inner);
			if (rank < 2)
				synth_allreduce(s, rank ? at_ms + 95 : ready_ms, at_ms + 100,
						&outer);
		}
	}
	report = synth_report(s, STEPS * 100);
	assert_straggler(report, 2);
	assert_length(report, "collective_matching.waits", 2);
	assert_figure(report, "path.parts.0.rank", 2);
}

/* After its steps, the rank stays in a collective for 3 s. */
static void save_stuck_host(struct fixture *fx, int rank, const char *name, double clock_ms)
{
	struct job job = job_with_late_rank(2, 1, 40);
	struct synth *s = begin(fx);
	double end_ms = add_rank(s, &job, rank);

	s->host = name;
	s->start_ms = clock_ms;
	synth_run(s, end_ms, end_ms + 50, SHARED);
	synth_block(s, end_ms + 50, end_ms + 3050, WAIT_NETWORK, HELD);
	synth_save(s, end_ms + 3050, name);
}

TEST(a_hang_is_found_across_hosts_whose_clocks_differ)
{
	static const double clocks_ms[] = { 0, 25, -25, 2500, -2500 };

	for (size_t i = 0; i < ARRAY_SIZE(clocks_ms); i++) {
		save_stuck_host(fx, 0, "a", 10000);
		save_stuck_host(fx, 1, "b", 10000 + clocks_ms[i]);
		assert_figure(row(json_of(fx, "report a b"), "findings", "type", "hang"),
			      "max_gain_ns", 3000 * MS);
	}
}

/* The capture has the threads' states only for the first and the last step. */
static const cJSON *report_with_rest(struct fixture *fx, struct job job)
{
	struct synth *s = begin(fx);
	double end_ms = add_ranks(s, &job, ~0), step_ms = end_ms / STEPS;
	size_t kept = 0;

	vec_for_each(record, &s->records) {
		if ((record->type != RECORD_STATE && record->type != RECORD_WAIT) ||
		    record->time_ns <= synth_ns(step_ms) ||
		    record->time_ns > synth_ns(end_ms - step_ms))
			s->records.items[kept++] = *record;
	}
	s->records.count = kept;
	return synth_report(s, end_ms);
}

TEST(while_the_schedulers_probes_rest_only_sampled_work_makes_a_straggler)
{
	struct job job = job_with_late_rank(2, 1, 40);

	assert_figure(assert_straggler(report_with_rest(fx, job), 1), "evidence.extra_ns",
		      (STEPS - 1) * 40 * MS);
	job.extra = EXTRA_WAITS_FOR_CPU;
	assert_no_finding(report_with_rest(fx, job), "straggler");
}

/* Only the middle ten of the job's rounds, of 102 ms each, are marked as steps. */
static void save_stepping_host(struct fixture *fx, int rank, const char *name, double clock_ms)
{
	struct job job = job_with_late_rank(2, 1, 40);
	struct synth *s = begin(fx);
	double end_ms = add_rank(s, &job, rank);
	struct synth_node step = SYNTH_NODE(s, "step");

	for (int i = 5; i < 15; i++)
		synth_call(s, i * 102, (i + 1) * 102, &step, 0);
	s->host = name;
	s->start_ms = clock_ms;
	synth_save(s, end_ms, name);
}

TEST(the_time_outside_steps_does_not_depend_on_the_hosts_clocks)
{
	static const double clocks_ms[] = { 0, 730, -730 };
	const cJSON *report;

	for (size_t i = 0; i < ARRAY_SIZE(clocks_ms); i++) {
		save_stepping_host(fx, 0, "a", 10000);
		save_stepping_host(fx, 1, "b", 10000 + clocks_ms[i]);
		report = json_of(fx, "report a b --step step");
		assert_figure(row(report, "steps.phases", "name", "other"), "total_ns",
			      10 * 60 * MS);
		assert_between(number(row(report, "steps.phases", "name", "other"), "share"), 0.58,
			       0.61);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(the_late_rank_is_named_with_the_line_that_only_it_has),
		IN_FIXTURE(a_late_rank_0_is_found_and_its_line_is_not_also_a_hot_line),
		IN_FIXTURE(a_ranks_child_has_its_rank),
		IN_FIXTURE(the_gain_reaches_only_to_the_next_slowest_rank),
		IN_FIXTURE(turns_one_long_round_start_up_and_a_lack_of_cpus_make_no_straggler),
		IN_FIXTURE(one_long_round_of_another_rank_hides_no_straggler),
		IN_FIXTURE(
			ranks_that_were_probed_at_different_steps_are_matched_by_the_groups_count),
		IN_FIXTURE(calls_without_numbers_or_whose_times_or_names_disagree_are_not_matched),
		IN_FIXTURE(where_a_device_waits_only_the_order_of_the_calls_is_told),
		IN_FIXTURE(a_rank_is_not_blamed_when_a_missing_one_was_later),
		IN_FIXTURE(two_jobs_in_one_capture_are_kept_apart),
		IN_FIXTURE(hosts_whose_clocks_differ_are_aligned_by_the_ends_of_their_collectives),
		IN_FIXTURE(
			a_rank_that_is_late_for_having_waited_in_another_group_is_not_the_straggler),
		IN_FIXTURE(a_hang_is_found_across_hosts_whose_clocks_differ),
		IN_FIXTURE(while_the_schedulers_probes_rest_only_sampled_work_makes_a_straggler),
		IN_FIXTURE(the_time_outside_steps_does_not_depend_on_the_hosts_clocks),
	};

	return RUN_TESTS(tests);
}
