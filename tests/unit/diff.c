/* `opscope diff`, and its gates. */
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

/* A command that calls `marker` and then matmul in each repetition, and names no step. */
struct loop {
	const char *marker;
	int repetitions;
	double each_ms;
	double before_ms; /* of other work */
	bool is_attached;
	const char *estimated; /* an operator of which 10% too few calls are reported */
};

static void save_loop(struct fixture *fx, struct loop loop, const char *path)
{
	struct synth *s = synth_begin(fx);
	struct synth_node marker = SYNTH_NODE(s, loop.marker), matmul = SYNTH_NODE(s, "matmul");
	double at_ms = loop.before_ms;

	s->has_exited = !loop.is_attached;
	for (int i = 0; i < loop.repetitions; i++) {
		synth_call(s, at_ms, at_ms + 1, &marker, 0);
		synth_call(s, at_ms + 1, at_ms + loop.each_ms, &matmul, 0);
		at_ms += loop.each_ms;
	}
	if (loop.estimated) {
		struct synth_node node = SYNTH_NODE(s, loop.estimated);

		synth_calls(s, at_ms, &node, loop.repetitions * 9 / 10, 0.01, 0);
	}
	synth_run(s, 0, at_ms, "main;work");
	synth_save(s, at_ms, path);
}

/* Returns the exit status, and leaves the diff as JSON in fx->out. */
static int gate(struct fixture *fx, struct loop first, struct loop second)
{
	save_loop(fx, first, "a.ops");
	save_loop(fx, second, "b.ops");
	return run(fx, "opscope diff a.ops b.ops --max-regression 20 -f json");
}

TEST(twice_the_layers_do_not_pass_for_twice_the_steps)
{
	assert_int_equal(gate(fx, (struct loop){ "norm", 60, 10 }, (struct loop){ "norm", 120, 9 }),
			 3);
	assert_figure(parse(fx, fx->out), "time_change_share", 0.8);
	assert_contains(fx->out, "may be layers");
	assert_int_equal(gate(fx, (struct loop){ "norm", 60, 10 }, (struct loop){ "norm", 60, 11 }),
			 0);
	assert_true(cJSON_IsTrue(at(parse(fx, fx->out), "per_step")));
}

TEST(an_optimizers_steps_are_compared_however_many_there_are)
{
	const char *step = "Optimizer.step#SGD.step";

	assert_int_equal(gate(fx, (struct loop){ step, 60, 10 }, (struct loop){ step, 120, 9 }), 0);
	assert_figure(parse(fx, fx->out), "time_change_share", -0.1);
	assert_int_equal(gate(fx, (struct loop){ "norm", 60, 10, .estimated = step },
			      (struct loop){ "loss", 120, 9, .estimated = step }),
			 0);
	assert_figure(parse(fx, fx->out), "time_change_share", -0.1);
}

TEST(a_regression_outside_of_the_steps_trips_the_gate)
{
	assert_int_equal(
		gate(fx, (struct loop){ "norm", 20, 10 }, (struct loop){ "norm", 20, 10, 800 }), 3);
	assert_figure(parse(fx, fx->out), "time_change_share", 4);
}

/* Imports take 1 s of CPU, and wait as long for it. Then come 600 ms of steps. */
TEST(slow_imports_on_a_busy_machine_do_not_hide_the_steps)
{
	struct synth *s = synth_begin(fx);
	struct synth_node step = SYNTH_NODE(s, "Optimizer.step#SGD.step");

	synth_run(s, 0, 1000,
		  "_find_and_load@<frozen importlib._bootstrap>:1;init@libtorch_cpu.so");
	synth_wait_for_cpu(s, 1000, 2000);
	for (int i = 0; i < 60; i++)
		synth_call(s, 2000 + 10 * i, 2010 + 10 * i, &step, 0);
	synth_run(s, 2000, 2600, "main;work");
	synth_save(s, 2600, "a.ops");
	assert_true(cJSON_IsTrue(at(json_of(fx, "diff a.ops a.ops"), "per_step")));
}

/* Two recordings of 600 ms take equally long, whatever the program got done in them. */
TEST(the_length_of_an_attachment_is_no_measure_of_speed)
{
	struct loop quick = { "norm", 4, 150, .is_attached = true },
		    slow = { "norm", 2, 300, .is_attached = true };

	assert_int_equal(gate(fx, quick, slow), 1);
	assert_contains(fx->err, "--step");
	quick = (struct loop){ "norm", 60, 10, .is_attached = true };
	slow = (struct loop){ "norm", 30, 20, .is_attached = true };
	assert_int_equal(gate(fx, quick, slow), 3);
	assert_figure(parse(fx, fx->out), "time_change_share", 1);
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
		IN_FIXTURE(an_optimizers_steps_are_compared_however_many_there_are),
		IN_FIXTURE(a_regression_outside_of_the_steps_trips_the_gate),
		IN_FIXTURE(slow_imports_on_a_busy_machine_do_not_hide_the_steps),
		IN_FIXTURE(the_length_of_an_attachment_is_no_measure_of_speed),
	};

	return RUN_TESTS(tests);
}
