/* Whole jobs on PyPI's PyTorch, which compile, download a model or load data. */
#include "support/reports.h"

TEST(torchscripts_operators_are_counted)
{
	const cJSON *report =
		record_loop(fx, "--ops exact", PYTHON ML "compiled.py 300 --by script");

	assert_figure(op(report, "aten::tanh"), "calls", 300);
	assert_figure(op(report, "aten::tanh"), "flops", 300 * 200000.0);
}

TEST(compiled_kernels_have_their_share_among_the_operators)
{
	const cJSON *report = record_loop(
		fx, "",
		"env TORCHINDUCTOR_CACHE_DIR=\"$OPSCOPE_CACHE/torchinductor\" " PYTHON ML
		"compiled.py 300 --by compile");

	assert_between(number(report, "ops.0.self_ns") /
			       (number(report, "waits.totals.on_cpu_ns") +
				number(report, "waits.totals.runqueue_ns")),
		       0.6, 1);
	assert_text(report, "ops.0.name", "cpp_fused_add_cos_exp_mul_sin_tanh_0");
	assert_text(report, "ops.0.python_lines.0.own_line.module", "compiled.py");
	assert_between(number(row(report, "outside_ops.places", "name", "torch.compile"), "share"),
		       0.6, 1);
}

#define GENERATE "\"$OPSCOPE_TESTS/../tools/generate_text.py\" "

TEST(a_launched_language_model_shows_everything)
{
	const cJSON *report;
	double calls;

	need_peaks(fx);
	/* Asking the hub for the model, or reading it from a cold disk, would be in the report. */
	must(fx, PYTHON GENERATE "1");
	setenv("HF_HUB_OFFLINE", "1", true);
	report = record(fx, "--report t.pftrace -- " PYTHON GENERATE "3");
	unsetenv("HF_HUB_OFFLINE");
	calls = number(op(report, "aten::mm"), "calls");
	assert_contains(fx->out, "The quickest way to find a slow operator is ");
	/* For each token, each of 6 layers makes 4 calls of addmm, and the head makes one of mm. */
	assert_between(calls, 3, 3 * 64);
	assert_int_equal(number(op(report, "aten::addmm"), "calls"), 24 * calls);
	assert_between(whole_stack_share(report), 0.99, 1);
	assert_between(number(report, "memory.resident.peak_bytes"), 300.0 * MIB, 4096.0 * MIB);
	assert_true(number(report, "memory.heap.allocations") > 0);
	assert_true(number(report, "waits.threads.0.on_cpu_ns") > 0);
	assert_int_equal(strtod(query_trace(fx, "t.pftrace",
					    "select count(*) from slice where name = 'aten::mm'"),
				NULL),
			 calls);
	assert_text(row(report, "path.parts", "kind", "cpu"), "frame.module", "generate_text.py");
	assert_no_finding(report, "gc_pressure");
	/* The head's weights are larger than any cache, so it stays under the roof of memory. */
	assert_between(number(op(report, "aten::mm"), "gb_per_s") /
			       number(report, "roofline.peak_gb_per_s"),
		       0.2, 1);
	assert_text(row(report, "findings", "type", "memory_bound"), "frame.module",
		    "generate_text.py");
	assert_between(strtod(must(fx, "opscope report | wc -l"), NULL), 30, 77);
}

TEST(a_starved_loader_is_named_and_diff_shows_what_its_suggestion_gains)
{
	const cJSON *finding = assert_first_finding(
			    record_loop(fx, "--ops exact", PYTHON ML "loader.py 40"), "io_bound"),
		    *diff;

	assert_contains(text(finding, "suggestion"), "num_workers");
	assert_string_equal(text(finding, "frame.module"), "loader.py");
	must(fx, "mv opscope.ops before.ops");
	assert_no_finding(record_loop(fx, "--ops exact", PYTHON ML "loader.py 120 --workers 7"),
			  "io_bound");
	diff = parse(fx, must(fx, "opscope diff before.ops opscope.ops -f json"));
	assert_true(cJSON_IsTrue(at(diff, "per_step")));
	assert_between(-number(diff, "time_change_share"), 0.25, number(finding, "share") + 0.1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(torchscripts_operators_are_counted),
		TIMING_TEST(compiled_kernels_have_their_share_among_the_operators),
		TIMING_TEST(a_launched_language_model_shows_everything),
		TIMING_TEST(a_starved_loader_is_named_and_diff_shows_what_its_suggestion_gains),
	};

	return RUN_TESTS(tests);
}
