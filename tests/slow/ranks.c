/* Jobs over gloo of other shapes than that of tests/e2e/ranks.c. */
#include "support/ranks.h"

#define JOB "--heap off -- " PYTHON RANKS_PY
#define ON_HOST(name, rank)                                                                   \
	"unshare -upf --mount-proc sh -c 'hostname " name "; exec opscope record -q -o " name \
	".ops " JOB "--only " rank "'"

TEST(of_four_ranks_the_late_one_is_named)
{
	const cJSON *report = record(fx, JOB "--ranks 4 --late 2");

	assert_figure(assert_straggler(report, 2), "pid", printed_by(fx, 2, "pid"));
	for (int i = 0; i < 3; i++)
		assert_figure(cJSON_GetArrayItem(at(report, "collective_matching.waits"), i),
			      "late_rank", 2);
}

TEST(a_late_rank_0_is_named_among_spawned_ranks)
{
	const cJSON *report = record(fx, JOB "--start spawn --late 0"), *finding;

	assert_figure(assert_straggler(report, 0), "pid", printed_by(fx, 0, "pid"));
	assert_text(source(report, "collectives"), "status", "exact");
	assert_figure(report, "collective_matching.unmatched_calls", 0);
	cJSON_ArrayForEach(finding, at(report, "findings")) {
		if (strcmp(text(finding, "type"), "hot_line") == 0)
			assert_string_not_equal(text(finding, "frame.function"), "preprocess");
	}
}

TEST(balanced_ranks_have_no_straggler_even_on_one_cpu)
{
	const cJSON *report = record(fx, "--heap off -- taskset -c 0 " PYTHON RANKS_PY
					 "--ranks 3 --late -1 --work-ms 20");

	assert_true(number(report, "collective_matching.matched_calls") >= 3 * 30);
	assert_no_finding(report, "straggler");
	assert_no_finding(record(fx, JOB "--late -1 --store second"), "straggler");
}

/* The advice is to take the work off the rank. */
TEST(the_gain_is_a_bound_and_half_of_it_is_real)
{
	const cJSON *report = record(fx, JOB "--steps 60");
	double bound_ns = number(assert_straggler(report, 1), "max_gain_ns");
	double before_ns = printed_by(fx, 0, "loop_ns");

	record(fx, JOB "--steps 60 --work-ms 0 --store second");
	assert_between(before_ns - printed_by(fx, 0, "loop_ns"), bound_ns / 2, bound_ns);
}

TEST(the_captures_of_two_hosts_are_matched)
{
	const cJSON *report;
	double planted_ns;

	must(fx, ON_HOST("a", "0") " & " ON_HOST("b", "1") " && wait $!");
	planted_ns = printed_by(fx, 1, "preprocess_ns");
	report = parse(fx, must(fx, "opscope report a.ops b.ops -f json"));
	assert_between(number(assert_straggler(report, 1), "max_gain_ns"), 0.9 * planted_ns,
		       1.5 * planted_ns);
	assert_figure(report, "collective_matching.unmatched_calls", 0);
	assert_figure(row(report, "path.parts", "kind", "cpu"), "rank", 1);
	assert_text(row(report, "path.parts", "kind", "cpu"), "frame.function", "preprocess");
	assert_no_finding(parse(fx, must(fx, "opscope report b.ops -f json")), "straggler");
}

TEST(a_recording_that_begins_in_mid_job_is_matched)
{
	struct child *job = start(fx, PYTHON RANKS_PY "--announce --steps 1000");
	const cJSON *report;
	double loop_ns;

	child_await(fx, job, "ready");
	report = record(fx, "--heap off -d 3s -p %d", job->pid);
	must(fx, "kill $(pgrep -P %d)", job->pid);
	loop_ns = number(report, "session.duration_ns");
	assert_straggler(report, 1);
	assert_between(number(report, "collective_matching.unmatched_calls"), 0, 4);
	assert_between(number(report, "ranks.0.collective_wait_ns"), 0.7 * loop_ns, loop_ns);
}

#define FLOOD JOB "--ranks 1 --only 0 --loop flood --steps 100000"

TEST(a_flood_of_calls_loses_its_probes_unless_they_are_to_be_exact)
{
	const cJSON *report = record(fx, "--budget 1 " FLOOD);

	assert_text(source(report, "collectives"), "status", "partial");
	assert_contains(text(source(report, "collectives"), "reason"), "budget");
	assert_within_allowance(number(source(report, "collectives"), "overhead_ns"));
	report = record(fx, "--ops exact " FLOOD " --store second");
	assert_text(source(report, "collectives"), "status", "exact");
	assert_figure(row(report, "collectives", "name", "allreduce"), "calls", 100000);
}

static void check_each_kind(struct fixture *fx, const char *python)
{
	static const struct {
		const char *name;
		int rank;
		int calls; /* in each step, like the bytes */
		int bytes;
	} truths[] = {
		{ "allreduce", 0, 1, 800 },
		{ "allreduce", 2, 2, 804 },
		{ "broadcast", 1, 1, 44 },
		{ "reduce", 2, 1, 48 },
		{ "allgather", 0, 1, 52 },
		{ "gather", 1, 1, 56 },
		{ "scatter", 2, 1, 60 },
		{ "alltoall_base", 0, 1, 192 },
		{ "allreduce_coalesced", 1, 1, 468 },
		{ "send", 0, 1, 18 },
		{ "recv", 1, 1, 18 },
	};
	const cJSON *report =
		record(fx,
		       "--heap off -- %s " RANKS_PY "--ranks 3 --loop each --steps 10 --rest 2 "
		       "--store $(mktemp -up .)",
		       python);

	assert_text(source(report, "collectives"), "status", "exact");
	for (size_t i = 0; i < ARRAY_SIZE(truths); i++) {
		const cJSON *sum = collective_of(report, truths[i].rank, truths[i].name);

		assert_figure(sum, "calls", 10 * truths[i].calls);
		assert_figure(sum, "bytes", 10 * truths[i].bytes);
	}
	assert_figure(collective_of(report, 1, "monitored_barrier"), "calls", 1);
	assert_figure(report, "collective_matching.unmatched_calls", 0);
}

TEST(every_kind_of_call_has_its_count_and_bytes)
{
	check_each_kind(fx, PYTHON);
}

/* They keep a back end's rank and count elsewhere, and 2.1's groups have no names. */
TEST(so_it_has_in_pytorch_2_1_and_2_2)
{
	check_each_kind(fx, "\"$OPSCOPE_CACHE/torch-2.1/bin/python\"");
	check_each_kind(fx, "\"$OPSCOPE_CACHE/torch-2.2/bin/python\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(of_four_ranks_the_late_one_is_named),
		IN_FIXTURE(a_late_rank_0_is_named_among_spawned_ranks),
		IN_FIXTURE(balanced_ranks_have_no_straggler_even_on_one_cpu),
		TIMING_TEST(the_gain_is_a_bound_and_half_of_it_is_real),
		TIMING_TEST(the_captures_of_two_hosts_are_matched),
		TIMING_TEST(a_recording_that_begins_in_mid_job_is_matched),
		TIMING_TEST(a_flood_of_calls_loses_its_probes_unless_they_are_to_be_exact),
		IN_FIXTURE(every_kind_of_call_has_its_count_and_bytes),
		IN_FIXTURE(so_it_has_in_pytorch_2_1_and_2_2),
	};

	return RUN_TESTS(tests);
}
