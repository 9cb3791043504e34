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

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(runs_of_different_lengths_are_compared_by_the_step),
		IN_FIXTURE(whole_runs_are_compared_on_request_or_without_enough_steps),
		IN_FIXTURE(what_one_side_lacks_is_zero_only_if_it_was_measured),
		IN_FIXTURE(gates_trip_past_their_limits),
		IN_FIXTURE(a_gate_that_cannot_be_judged_does_not_pass),
	};

	return RUN_TESTS(tests);
}
