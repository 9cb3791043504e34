/* `opscope diff`, and its gates. */
#include <math.h>
#include <xxhash.h>

#include "support/synthetic.h"

struct job {
	int steps;
	double matmul_ms; /* in each step, after 10 ms of another operator */
	uint64_t resident_mib;
	uint64_t table_bytes;
};

static const struct job before = {
	.steps = 10, .matmul_ms = 30, .resident_mib = 100, .table_bytes = 4000
};
static const struct job after = {
	.steps = 20, .matmul_ms = 40, .resident_mib = 110, .table_bytes = 6000
};

static struct synth *begin_job(struct fixture *fx, struct job job)
{
	struct synth *s = synth_begin(fx);
	struct synth_node step = SYNTH_NODE(s, "step", .kind = OP_SCOPE);
	struct synth_node norm = SYNTH_NODE(s, "norm", &step),
			  matmul = SYNTH_NODE(s, "matmul", &step);
	double step_ms = 10 + job.matmul_ms;

	synth_property(s, PROPERTY_CONFIG, "step", "step");
	for (int i = 0; i < job.steps; i++) {
		double at_ms = i * step_ms;

		synth_run(s, at_ms, at_ms + 10, "main;normalize");
		synth_call(s, at_ms, at_ms + 10, &norm, 0);
		synth_run(s, at_ms + 10, at_ms + step_ms, "main;multiply");
		synth_call(s, at_ms + 10, at_ms + step_ms, &matmul, 0);
		synth_call(s, at_ms, at_ms + step_ms, &step, step_ms);
	}
	if (job.resident_mib)
		synth_resident(s, 0, job.resident_mib * MIB);
	synth_allocate(s, 1, SYNTH_NEVER_FREED, POOL_HEAP, job.table_bytes, "main;make_table");
	return s;
}

static void save_job(struct synth *s, struct job job, const char *path)
{
	synth_save(s, job.steps * (10 + job.matmul_ms), path);
}

static void save_both(struct fixture *fx, struct job first, struct job second)
{
	save_job(begin_job(fx, first), first, "a.ops");
	save_job(begin_job(fx, second), second, "b.ops");
}

TEST(runs_of_different_lengths_are_compared_by_the_step)
{
	const cJSON *diff;

	save_both(fx, before, after);
	diff = json_of(fx, "diff a.ops b.ops");
	assert_true(cJSON_IsTrue(at(diff, "per_step")));
	assert_figure(diff, "time_change_share", 0.25);
	assert_figure(row(diff, "totals", "name", "mean step"), "after_ns", 50 * MS);
	assert_text(diff, "ops.0.name", "matmul");
	assert_figure(diff, "ops.0.before_ns", 30 * MS);
	assert_figure(diff, "ops.0.change_ns", 10 * MS);
	assert_figure(row(diff, "functions", "name", "multiply"), "change_ns", 10 * MS);
	assert_figure(diff, "memory_change_share", 0.1);
	assert_figure(row(diff, "memory", "name", "heap peak in make_table"), "change_bytes", 2000);
}

TEST(whole_runs_are_compared_on_request_or_without_enough_steps)
{
	struct job brief = after;
	const cJSON *diff;

	save_both(fx, before, after);
	diff = json_of(fx, "diff --whole a.ops b.ops");
	assert_figure(diff, "time_change_share", 1.5);
	assert_figure(row(diff, "ops", "name", "norm"), "change_ns", 100 * MS);
	brief.steps = 4;
	save_both(fx, before, brief);
	diff = json_of(fx, "diff a.ops b.ops");
	assert_true(cJSON_IsFalse(at(diff, "per_step")));
	assert_figure(diff, "time_change_share", -0.5);
}

TEST(what_one_side_lacks_is_zero_only_if_it_was_measured)
{
	struct synth *s = begin_job(fx, before);
	const cJSON *diff;

	synth_block(s, 0, 100, WAIT_DISK, "main;load");
	save_job(s, before, "a.ops");
	s = synth_begin(fx);
	synth_source(s, "heap", STATUS_OFF, "--heap off");
	synth_run(s, 0, 100, "main;multiply");
	synth_save(s, 100, "b.ops");
	diff = json_of(fx, "diff a.ops b.ops");
	assert_figure(row(diff, "waits", "name", "disk"), "after_ns", 0);
	assert_figure(row(diff, "memory", "name", "heap peak"), "before_bytes", 4000);
	assert_unknown(row(diff, "memory", "name", "heap peak"), "after_bytes");
	assert_unknown(row(diff, "memory", "name", "heap peak"), "change_bytes");
}

/* A step takes 25% longer, and the peak is 10% higher. */
TEST(gates_trip_past_their_limits)
{
	save_both(fx, before, after);
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-regression 25"), 0);
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-regression 24.9"), 3);
	assert_contains(fx->err, "25.0%");
	assert_contains(fx->out, "matmul");
	assert_int_equal(run(fx, "opscope diff b.ops a.ops --max-regression 1"), 0);
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-memory-regression 10.1"), 0);
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-memory-regression 9.9"), 3);
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-memory 105M"), 3);
	assert_int_equal(run(fx, "opscope diff b.ops a.ops --max-memory 105M"), 0);
}

TEST(a_gate_that_cannot_be_judged_does_not_pass)
{
	struct job unmeasured = before;
	struct synth *s;

	unmeasured.resident_mib = 0;
	save_both(fx, before, unmeasured);
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-memory-regression 50"), 1);
	s = begin_job(fx, before);
	s->is_cut_short = true;
	save_job(s, before, "b.ops");
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-regression 50"), 1);
}

#define OPTIMIZER "Optimizer.step#SGD.step"
#define IMPORT "_find_and_load@<frozen importlib._bootstrap>:1;init@libtorch_cpu.so"

/* A program that imports, works, and then calls `marker` at the end of each repetition. */
struct loop {
	const char *marker;
	int repetitions;
	double each_ms;
	double import_ms;
	double before_ms; /* of other work */
	double spread;	  /* each repetition is longer or shorter by up to this share, at random */
	unsigned short seed;
	double first_ms;  /* that the second repetition, which is the first step, takes longer */
	double lost_ms;	  /* in each, to another program */
	double idle_ms;	  /* before each, until a client sends a request */
	double unseen_ms; /* at the end, of which the capture has no record */
	int line;	  /* by how many lines an edit has moved the code */
	uint32_t weights;
	bool is_attached;
	bool has_failed;
};

static double add_waits(struct synth *s, const struct loop *loop, double at_ms)
{
	if (loop->idle_ms) {
		synth_block(s, at_ms, at_ms + loop->idle_ms, WAIT_NETWORK,
			    "main;accept@libc.so.6")[-1]
			.state.party = PARTY_CLIENT;
		at_ms += loop->idle_ms;
	}
	if (loop->lost_ms) {
		synth_wait_for_cpu(s, at_ms, at_ms + loop->lost_ms);
		vec_last(&s->records)->state.party = PARTY_BYSTANDER;
	}
	return at_ms + loop->lost_ms;
}

/* From -1 to 1. A hash, since a linear generator's runs from neighbouring seeds are related. */
static double draw(unsigned short seed, int index)
{
	return (double)XXH3_64bits_withSeed(&index, sizeof(index), seed) / 0x1p63 - 1;
}

static void save_loop(struct fixture *fx, struct loop loop, const char *path)
{
	struct synth *s = synth_begin(fx);
	struct synth_node marker = SYNTH_NODE(s, loop.marker, .weights = loop.weights);
	const char *work = fixture_keep(fx, string_printf("work@/app/job.py:%d", 9 + loop.line));
	double at_ms = loop.import_ms + loop.before_ms;

	s->has_exited = !loop.is_attached;
	s->exit_code = loop.has_failed;
	if (loop.import_ms)
		synth_run(s, 0, loop.import_ms, IMPORT);
	if (loop.before_ms)
		synth_run(s, loop.import_ms, at_ms, "prepare@/app/job.py:3");
	for (int i = 0; i < loop.repetitions; i++) {
		double start_ms = add_waits(s, &loop, at_ms);

		at_ms = start_ms + (i == 1 ? loop.first_ms : 0) +
			round(loop.each_ms * (1 + loop.spread * draw(loop.seed, i)) * 8) / 8;
		synth_run(s, start_ms, at_ms, work);
		synth_call(s, at_ms - 0.125, at_ms, &marker, 0);
	}
	synth_save(s, at_ms + loop.unseen_ms, path);
}

/* Returns the exit status under a limit of 20%, and leaves the diff as JSON in fx->out. */
static int gate(struct fixture *fx, struct loop first, struct loop second)
{
	save_loop(fx, first, "a.ops");
	save_loop(fx, second, "b.ops");
	return run(fx, "opscope diff a.ops b.ops --max-regression 20 -f json");
}

#define LOOP(...) ((struct loop){ __VA_ARGS__ })

/* The text's first paragraph, on one line. */
static const char *verdict(struct fixture *fx)
{
	return must(fx, "opscope diff a.ops b.ops | sed '/^$/,$d' | tr -s '\\n ' ' '");
}

TEST(twice_the_layers_do_not_pass_for_twice_the_steps)
{
	const cJSON *diff;

	assert_int_equal(gate(fx, LOOP("norm", 60, 10, .import_ms = 5000),
			      LOOP("norm", 120, 9, .import_ms = 5000)),
			 3);
	diff = parse(fx, fx->out);
	assert_text(diff, "basis", "work");
	assert_text(diff, "whole_reason", "a capture has no steps");
	assert_between(number(diff, "time_change_share"), 0.78, 0.82);
}

TEST(steps_of_one_kind_are_compared_however_many_there_are)
{
	assert_int_equal(gate(fx, LOOP(OPTIMIZER, 60, 10), LOOP(OPTIMIZER, 120, 9)), 0);
	assert_figure(parse(fx, fx->out), "time_change_share", -0.1);
	assert_int_equal(gate(fx, LOOP("aten::linear", 60, 10, .weights = 1),
			      LOOP("aten::conv2d", 120, 9, .weights = 2)),
			 0);
	assert_text(parse(fx, fx->out), "basis", "steps");
	assert_int_equal(
		gate(fx, LOOP(OPTIMIZER, 60, 10), LOOP("aten::linear", 120, 9, .weights = 1)), 3);
	assert_contains(fx->out, "different markers");
}

/* Only the number of steps differs, so no row may show a change. */
TEST(a_steps_figures_leave_out_what_came_before_the_steps)
{
	const cJSON *diff;

	gate(fx, LOOP(OPTIMIZER, 101, 10, .import_ms = 3000, .before_ms = 200),
	     LOOP(OPTIMIZER, 401, 10, .import_ms = 3000, .before_ms = 200));
	diff = parse(fx, fx->out);
	assert_figure(row(diff, "totals", "name", "elapsed"), "before_ns", 10 * MS);
	assert_figure(row(diff, "totals", "name", "elapsed"), "after_ns", 10 * MS);
	assert_figure(row(diff, "totals", "name", "on CPU"), "before_ns", 10 * MS);
	assert_text(row(diff, "totals", "name", "on CPU"), "status", "partial");
	assert_figure(row(diff, "ops", "name", OPTIMIZER), "before_ns", 0.125 * MS);
	assert_figure(row(diff, "ops", "name", OPTIMIZER), "change_ns", 0);
	assert_length(diff, "functions", 1);
	assert_figure(diff, "functions.0.before_ns", 10 * MS);
	assert_length(diff, "path", 1);
	assert_figure(diff, "path.0.after_ns", 10 * MS);
	assert_string_equal(must(fx, "opscope diff a.ops b.ops -f folded | cut -d' ' -f3-"),
			    "10000 10000\n");
	diff = json_of(fx, "diff - b.ops --from 2s <a.ops");
	assert_length(diff, "functions", 1);
	assert_figure(diff, "functions.0.before_ns", 10 * MS);
}

TEST(people_are_spared_tiny_rows_and_percentages_of_next_to_nothing)
{
	save_loop(fx, LOOP("norm", 100, 10, .before_ms = 0.125), "a.ops");
	save_loop(fx, LOOP("norm", 100, 10, .before_ms = 1), "b.ops");
	assert_null(strstr(must(fx, "opscope diff a.ops b.ops"), "%  prepare"));
	assert_contains(must(fx, "opscope diff a.ops b.ops --top 5"), "700.0%  prepare");
	save_loop(fx, LOOP("norm", 100, 10, .before_ms = 500), "b.ops");
	assert_contains(must(fx, "opscope diff a.ops b.ops"), " -  prepare");
	assert_figure(json_of(fx, "diff a.ops b.ops"), "functions.0.change_share", 3999);
}

TEST(a_regression_outside_of_the_steps_trips_the_gate)
{
	assert_int_equal(
		gate(fx, LOOP(OPTIMIZER, 20, 10), LOOP(OPTIMIZER, 20, 10, .before_ms = 800)), 3);
	assert_figure(parse(fx, fx->out), "time_change_share", 4);
	assert_contains(verdict(fx), "+800 ms cpu at prepare (job.py:3)");
	/* Here the steps are still most of the work. */
	assert_int_equal(
		gate(fx, LOOP(OPTIMIZER, 100, 10), LOOP(OPTIMIZER, 100, 10, .before_ms = 500)), 3);
	assert_contains(fx->err, "outside of the steps, rose by 50.0%");
	assert_figure(parse(fx, fx->out), "time_change_share", 0);
	assert_int_equal(gate(fx, LOOP(OPTIMIZER, 100, 10, .before_ms = 500),
			      LOOP(OPTIMIZER, 60, 10, .before_ms = 500)),
			 0);
}

TEST(a_regression_in_start_up_does_not_pass_silently)
{
	assert_int_equal(gate(fx, LOOP("norm", 50, 10, .import_ms = 1000),
			      LOOP("norm", 50, 10, .import_ms = 3000)),
			 3);
	assert_contains(fx->err, "with start-up");
	assert_int_equal(gate(fx, LOOP("norm", 50, 10, .import_ms = 1000),
			      LOOP("norm", 50, 10, .import_ms = 1200)),
			 0);
	assert_string_equal(fx->err, "");
	assert_int_equal(gate(fx, LOOP(OPTIMIZER, 50, 10, .import_ms = 1000),
			      LOOP(OPTIMIZER, 50, 10, .import_ms = 3000)),
			 0);
	assert_contains(fx->err, "start-up took 2.00 s longer");
	assert_contains(verdict(fx), "Start-up took 2.00 s longer");
}

TEST(a_partial_path_or_a_failed_run_does_not_pass)
{
	assert_int_equal(gate(fx, LOOP("norm", 50, 10, .unseen_ms = 2000),
			      LOOP("norm", 80, 10, .unseen_ms = 2000)),
			 1);
	assert_contains(verdict(fx), "partial");
	assert_int_equal(gate(fx, LOOP("norm", 50, 10), LOOP("norm", 5, 10, .has_failed = true)),
			 1);
	assert_contains(fx->err, "different statuses");
}

/* Two recordings of 600 ms take equally long, whatever the program got done in them. */
TEST(the_length_of_an_attachment_is_no_measure_of_speed)
{
	assert_int_equal(gate(fx, LOOP("norm", 60, 10, .is_attached = true),
			      LOOP("norm", 30, 20, .is_attached = true)),
			 1);
	assert_contains(fx->err, "--step");
	assert_int_equal(run(fx, "opscope diff a.ops b.ops --max-regression 20 --step-end norm"),
			 3);
	assert_contains(fx->err, "rose by 100.0%");
}

/* Requests come every 50 ms, whether they take 10 or 30. */
TEST(the_pace_of_a_servers_clients_is_no_measure_of_speed)
{
	assert_int_equal(
		gate(fx,
		     LOOP("aten::linear", 40, 10, .idle_ms = 40, .weights = 1, .is_attached = true),
		     LOOP("aten::linear", 40, 30, .idle_ms = 20, .weights = 1,
			  .is_attached = true)),
		1);
	assert_contains(fx->err, "next request");
}

TEST(time_lost_to_other_programs_is_not_the_programs_change)
{
	static const char *const markers[] = { OPTIMIZER, "norm" };

	for (size_t i = 0; i < ARRAY_SIZE(markers); i++) {
		const cJSON *diff;

		assert_int_equal(
			gate(fx, LOOP(markers[i], 50, 10), LOOP(markers[i], 50, 10, .lost_ms = 8)),
			0);
		diff = parse(fx, fx->out);
		assert_figure(diff, "time_change_share", 0.8);
		assert_figure(diff, "own_change_share", 0);
		assert_true(cJSON_IsTrue(at(diff, "within_noise")));
		/* Nor does a baseline from a busy machine hide a regression. */
		assert_int_equal(
			gate(fx, LOOP(markers[i], 50, 10, .lost_ms = 8), LOOP(markers[i], 50, 15)),
			3);
		assert_figure(parse(fx, fx->out), "own_change_share", 0.5);
	}
}

struct tally {
	int statuses[4];
	int within_noise;
};

#define TRIALS 40

/* Steps of 10 ms against steps of after_ms, each off by up to 90%. */
static struct tally try_seeds(struct fixture *fx, int repetitions, double after_ms)
{
	struct tally tally = {};

	for (unsigned short seed = 0; seed < TRIALS; seed++) {
		int status =
			gate(fx, LOOP(OPTIMIZER, repetitions, 10, .spread = 0.9, .seed = 2 * seed),
			     LOOP(OPTIMIZER, repetitions, after_ms, .spread = 0.9,
				  .seed = 2 * seed + 1));

		assert_in_range(status, 0, 3);
		tally.statuses[status]++;
		tally.within_noise += cJSON_IsTrue(at(parse(fx, fx->out), "within_noise"));
	}
	return tally;
}

/* The standard error of the change is 3.7% with 400 steps, and 21% with 12. */
TEST(noise_neither_trips_the_gate_nor_lets_a_regression_pass)
{
	struct tally tally = try_seeds(fx, 400, 10);

	assert_int_equal(tally.statuses[0], TRIALS);
	assert_int_equal(tally.within_noise, TRIALS);
	tally = try_seeds(fx, 400, 14);
	assert_int_equal(tally.statuses[3], TRIALS);
	assert_int_equal(tally.within_noise, 0);
	tally = try_seeds(fx, 12, 10);
	assert_int_equal(tally.statuses[3], 0);
	assert_true(tally.statuses[1] > TRIALS / 2);
	assert_int_equal(try_seeds(fx, 12, 14).statuses[0], 0);
}

TEST(a_slow_warm_up_is_no_noise)
{
	struct loop loop = { OPTIMIZER, 50, 10, .first_ms = 500, .spread = 0.05 };

	assert_int_equal(gate(fx, loop, loop), 0);
	assert_between(number(parse(fx, fx->out), "noise_share"), 0.005, 0.02);
	assert_contains(verdict(fx), "within the noise");
}

TEST(a_line_that_only_moved_is_not_blamed)
{
	assert_int_equal(
		gate(fx, LOOP("norm", 50, 10), LOOP("norm", 50, 10, .before_ms = 300, .line = 2)),
		3);
	assert_contains(verdict(fx), "path: +300 ms cpu at prepare (job.py:3).");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(runs_of_different_lengths_are_compared_by_the_step),
		IN_FIXTURE(whole_runs_are_compared_on_request_or_without_enough_steps),
		IN_FIXTURE(what_one_side_lacks_is_zero_only_if_it_was_measured),
		IN_FIXTURE(gates_trip_past_their_limits),
		IN_FIXTURE(a_gate_that_cannot_be_judged_does_not_pass),
		IN_FIXTURE(twice_the_layers_do_not_pass_for_twice_the_steps),
		IN_FIXTURE(steps_of_one_kind_are_compared_however_many_there_are),
		IN_FIXTURE(a_steps_figures_leave_out_what_came_before_the_steps),
		IN_FIXTURE(people_are_spared_tiny_rows_and_percentages_of_next_to_nothing),
		IN_FIXTURE(a_regression_outside_of_the_steps_trips_the_gate),
		IN_FIXTURE(a_regression_in_start_up_does_not_pass_silently),
		IN_FIXTURE(a_partial_path_or_a_failed_run_does_not_pass),
		IN_FIXTURE(the_length_of_an_attachment_is_no_measure_of_speed),
		IN_FIXTURE(the_pace_of_a_servers_clients_is_no_measure_of_speed),
		IN_FIXTURE(time_lost_to_other_programs_is_not_the_programs_change),
		IN_FIXTURE(noise_neither_trips_the_gate_nor_lets_a_regression_pass),
		IN_FIXTURE(a_slow_warm_up_is_no_noise),
		IN_FIXTURE(a_line_that_only_moved_is_not_blamed),
	};

	return RUN_TESTS(tests);
}
