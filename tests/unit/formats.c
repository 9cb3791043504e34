/* All formats against each other, and what makes the text one that a person can act on. */
#include "support/synthetic.h"

#define COMPARE_FORMATS "/usr/bin/python3 \"$OPSCOPE_TESTS/support/compare_formats.py\" "

static void assert_formats_agree(struct fixture *fx, const char *capture)
{
	const char *said = must(fx, COMPARE_FORMATS "%s", capture);

	if (!starts_with(said, "compared "))
		fail_msg("%.4000s", said);
	assert_true(strtol(said + strlen("compared "), NULL, 10) > 500);
}

TEST(every_format_gives_the_same_figures_and_statuses)
{
	synth_save_example(fx, "opscope.ops");
	assert_formats_agree(fx, "opscope.ops");
	assert_formats_agree(fx, "\"$OPSCOPE_TESTS/fixtures/0.1.0/torch.capture\"");
}

/* Ten steps of 20 ms, whose calls the ring may have lost. */
static void save_steps(struct fixture *fx, const char *path, uint64_t lost_events, bool has_cpu)
{
	struct synth *s = synth_begin(fx);
	struct synth_node step = SYNTH_NODE(s, "step", .kind = OP_SCOPE);

	synth_property(s, PROPERTY_CONFIG, "step", "step");
	if (!has_cpu)
		synth_source(s, "cpu", STATUS_OFF, "--without cpu");
	for (int i = 0; i < 10; i++)
		synth_call(s, 20 * i, 20 * i + 20, &step, 0);
	synth_cost(s, 200, "ops", 0, lost_events);
	synth_save(s, 200, path);
}

TEST(partial_steps_are_marked_in_every_format)
{
	save_steps(fx, "opscope.ops", 3, true);
	assert_text(json_of(fx, "report"), "steps.status", "partial");
	assert_contains(must(fx, "opscope report"), "longest 20.0 ms (partial)");
	assert_contains(must(fx, "opscope report -f markdown"), "longest 20.0 ms (partial)");
	assert_contains(must(fx, "opscope report -f html"), "longest 20.0 ms (partial)");
	assert_contains(must(fx, "opscope report --table figures"),
			"\nsteps.p50_ns,20000000,ns,partial,");
}

TEST(a_diffs_steps_do_not_depend_on_the_sampler)
{
	const cJSON *median;

	save_steps(fx, "opscope.ops", 0, false);
	median = row(json_of(fx, "diff opscope.ops opscope.ops"), "totals", "name", "median step");
	assert_figure(median, "after_ns", 20 * MS);
	assert_text(median, "status", "exact");
}

TEST(every_finding_has_its_place_and_its_advice)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 400, "main;work");
	synth_wait_for_cpu(s, 400, 810)->state.party = PARTY_BYSTANDER;
	synth_block(s, 810, 1200, WAIT_DISK, "main;load@/app/train.py:7;read@libc.so.6");
	assert_length(synth_report(s, 1200), "findings", 3);
	assert_string_equal(must(fx, "opscope report | sed -n 's/^ *Where: //p'"),
			    "load (train.py:7)\napp (pid 100), at no one line\nwork\n");
	assert_string_equal(must(fx, "opscope report | grep -c '^ *Try: '"), "3\n");
}

TEST(the_profilers_frames_are_one_row_and_never_the_hot_function)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 400, "main;malloc;asm_exc_int3@[kernel];htab_map_update_elem@[kernel]");
	synth_run(s, 400, 600,
		  "main;read;do_syscall_64@[kernel];bpf_trace_run2@[kernel];bpf_prog_1@[kernel]");
	synth_run(s, 600, 950, "main;work");
	/* The program's own seccomp filter. */
	synth_run(s, 950, 1000, "main;read;do_syscall_64@[kernel];bpf_prog_2@[kernel]");
	report = synth_report(s, 1000);
	assert_text(report, "cpu.functions.0.function", "[profiler]");
	assert_figure(report, "cpu.functions.0.self_ns", 600 * MS);
	assert_figure(row(report, "cpu.functions", "function", "bpf_prog_2"), "self_ns", 50 * MS);
	assert_null(find_row(report, "cpu.functions", "function", "bpf_prog_1"));
	assert_length(report, "findings", 1);
	assert_text(report, "findings.0.frame.function", "work");
	assert_text(json_of(fx, "report --all-frames"), "cpu.functions.0.function",
		    "htab_map_update_elem");
}

TEST(idle_threads_stay_out_of_the_summary)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 900, "main;work");
	synth_block(s, 900, 1000, WAIT_DISK, "main;read@libc.so.6");
	for (uint32_t tid = 101; tid < 164; tid++) {
		synth_thread(s, tid, "worker");
		synth_block(s, 0, 1000, WAIT_LOCK, "pool;pthread_cond_wait@libc.so.6");
	}
	synth_save(s, 1000, "opscope.ops");
	assert_contains(must(fx, "opscope report"), "time went: cpu 900 ms, disk 100 ms (");
	assert_null(strstr(fx->out, "worker"));
}

TEST(rows_that_say_nothing_are_left_to_programs)
{
	struct synth *s = synth_begin(fx);
	struct synth_node begun = SYNTH_NODE(s, "begun"), linear, mm;

	synth_calls(s, 1, &begun, 1, 0, 0);
	synth_save(s, 100, "empty.ops");
	assert_null(strstr(must(fx, "opscope report empty.ops"), "Operator"));
	assert_contains(must(fx, "opscope report empty.ops --table ops"), "\nbegun,");

	s = synth_begin(fx);
	linear = SYNTH_NODE(s, "aten::linear", .shape = "f32[8,8]");
	mm = SYNTH_NODE(s, "aten::mm", &linear, .shape = "f32[8,8]");
	synth_call(s, 0, 99, &mm, 0);
	synth_call(s, 0, 100, &linear, 99);
	synth_save(s, 100, "opscope.ops");
	assert_contains(must(fx, "opscope report --table shapes -f text"), "aten::mm");
	assert_null(strstr(fx->out, "aten::linear"));
	assert_contains(must(fx, "opscope report --table shapes"), "aten::linear");
}

TEST(routine_notes_wait_for_top)
{
	synth_save_example(fx, "opscope.ops");
	assert_string_equal(
		must(fx, "opscope report | sed -n '/^Quality/,$s/^  \\([a-z]*\\) .*/\\1/p'"),
		"io\ncost\n");
	assert_contains(must(fx, "opscope report --top 20"), "custom (--custom off)");
}

TEST(a_table_of_what_was_not_measured_is_refused_with_the_reason)
{
	static const char *const tables[] = { "gpu_operators", "gpu_work", "devices",
					      "token_parts",   "blocks",   "asyncio_tasks",
					      "copy_on_write", "energy" };
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 100, "main;work");
	synth_save(s, 100, "opscope.ops");
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		assert_int_equal(run(fx, "opscope report --table %s", tables[i]), 1);
		assert_contains(fx->err, "has no table of");
	}
	assert_string_equal(must(fx, "opscope report --table gpu | wc -l"), "1\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(every_format_gives_the_same_figures_and_statuses),
		IN_FIXTURE(partial_steps_are_marked_in_every_format),
		IN_FIXTURE(a_diffs_steps_do_not_depend_on_the_sampler),
		IN_FIXTURE(every_finding_has_its_place_and_its_advice),
		IN_FIXTURE(the_profilers_frames_are_one_row_and_never_the_hot_function),
		IN_FIXTURE(idle_threads_stay_out_of_the_summary),
		IN_FIXTURE(rows_that_say_nothing_are_left_to_programs),
		IN_FIXTURE(routine_notes_wait_for_top),
		IN_FIXTURE(a_table_of_what_was_not_measured_is_refused_with_the_reason),
	};

	return RUN_TESTS(tests);
}
