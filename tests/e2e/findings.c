/*
 * Each finding ranks first on a workload that has its fault, and is absent from a healthy twin.
 * Those about memory are in memory.c, on operators in torch.c, and on cgroups in guest/kernel.c.
 */
#include "support/paths.h"

static const cJSON *check_twins(struct fixture *fx, const char *type, const char *faulty,
				const char *healthy)
{
	assert_no_finding(record(fx, "-- %s", healthy), type);
	return assert_first_finding(record(fx, "-- %s", faulty), type);
}

#define check_planted(type, mode) check_twins(fx, type, "planted " mode, "planted " mode " healthy")

TEST(the_roofs_bind_arithmetic_and_streaming)
{
	const cJSON *finding;

	need_peaks(fx);
	finding = check_planted("compute_bound", "compute");
	assert_string_equal(text(finding, "operator"), "multiply");
	assert_between(number(finding, "evidence.gflops_per_s") /
			       number(finding, "evidence.peak_gflops_per_s"),
		       0.2, 1.2);
	finding = check_planted("memory_bound", "stream");
	assert_between(number(finding, "evidence.gb_per_s") /
			       number(finding, "evidence.peak_gb_per_s"),
		       0.2, 1);
}

TEST(work_far_above_a_roof_is_no_finding)
{
	const cJSON *report;

	need_peaks(fx);
	report = record(fx, "-- env OVERSTATED=100 planted compute");
	assert_no_finding(report, "compute_bound");
	assert_true(cJSON_IsNull(at(report, "roofline.points.0.efficiency")));
	assert_contains(must(fx, "opscope report"), "no verdict on multiply");
}

TEST(a_hot_operator_and_a_large_block)
{
	const cJSON *finding = check_planted("hot_operator", "hot");
	/* The scope runs for 400 ms of CPU time, of which the profiler takes some. */
	double profiler_ns = path_time_in(parse(fx, read_file(fx, "r.json")), "profiler");

	assert_string_equal(text(finding, "operator"), "tokenise");
	assert_between(number(finding, "max_gain_ns"), 400 * MS - profiler_ns, 600 * MS);
	assert_no_finding(record(fx, "-- planted large healthy"), "large_allocation");
	finding = row(record(fx, "-- planted large"), "findings", "type", "large_allocation");
	assert_int_equal(number(finding, "max_gain_bytes"), 256 * MIB);
	assert_string_equal(text(finding, "frame.function"), "large");
}

/* The writer is not recorded, so the wait is the pipe's. */
static const cJSON *record_reader(struct fixture *fx, const char *gap_s)
{
	must(fx,
	     "for i in $(seq 50); do sleep %s; echo; done | "
	     "opscope record -q --report r.json -- planted input",
	     gap_s);
	return parse(fx, read_file(fx, "r.json"));
}

TEST(waiting_for_input_and_for_a_lock)
{
	assert_no_finding(record_reader(fx, "0"), "io_bound");
	assert_text(assert_first_finding(record_reader(fx, "0.06"), "io_bound"), "frame.function",
		    "next_batch");
	assert_non_null(
		find_row(check_planted("synchronization", "lock"), "stack", "function", "update"));
}

TEST(too_few_cpus_and_an_uneven_team)
{
	check_twins(fx, "cpu_starved", "taskset -c 0 sh -c 'spin 300 & spin 300 & spin 300; wait'",
		    "taskset -c 0 spin 600");
	check_twins(fx, "load_imbalance",
		    "env OMP_WAIT_POLICY=active OMP_PROC_BIND=true team uneven",
		    "env OMP_WAIT_POLICY=active OMP_PROC_BIND=true team even");
}

TEST(gates_trip_and_never_pass_for_want_of_a_figure)
{
	record(fx, "-o small.ops -- planted hot healthy");
	record_reader(fx, "0.06");
	assert_int_equal(run(fx, "opscope report --fail-on HIGH"), 3);
	assert_contains(fx->err, "io_bound");
	assert_contains(fx->out, "Quality");
	must(fx, "opscope report small.ops --fail-on critical --max-memory 100M");
	assert_int_equal(run(fx, "opscope report small.ops --max-memory 100K"), 3);
	assert_int_equal(
		run(fx, "head -c -3 small.ops >cut.ops; opscope report cut.ops --max-memory 1G"),
		1);
	assert_contains(fx->err, "incomplete");
	assert_int_equal(run(fx, "opscope report --fail-on bad"), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TIMING_TEST(the_roofs_bind_arithmetic_and_streaming),
		IN_FIXTURE(work_far_above_a_roof_is_no_finding),
		TIMING_TEST(a_hot_operator_and_a_large_block),
		TIMING_TEST(waiting_for_input_and_for_a_lock),
		TIMING_TEST(too_few_cpus_and_an_uneven_team),
		IN_FIXTURE(gates_trip_and_never_pass_for_want_of_a_figure),
	};

	return RUN_TESTS(tests);
}
