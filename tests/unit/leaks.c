/* The figures of a pool of memory, and which of its sites are called leaks. */
#include "support/synthetic.h"

#define END_MS 2000
#define KEEP "main;keep"

/* A block of 1 MiB every 10 ms, from 5 ms after from_ms. Each is freed at free_ms. */
static void grow(struct synth *s, int from_ms, int to_ms, double free_ms, enum pool_kind pool,
		 const char *stack)
{
	for (int at_ms = from_ms + 5; at_ms < to_ms; at_ms += 10)
		synth_allocate(s, at_ms, free_ms, pool, MIB, stack);
}

static struct synth *begin_growing(struct fixture *fx, enum pool_kind pool, const char *stack)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, END_MS, "main;work");
	grow(s, 0, END_MS, SYNTH_NEVER_FREED, pool, stack);
	return s;
}

static void grow_resident(struct synth *s)
{
	for (int at_ms = 0; at_ms <= END_MS; at_ms += 50)
		synth_resident(s, at_ms, (100ULL + at_ms / 10) * MIB);
}

TEST(a_site_is_charged_what_it_held_at_the_peak_of_the_pool)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_allocate(s, 0, SYNTH_NEVER_FREED, POOL_HEAP, 100, "main;a");
	synth_allocate(s, 100, 200, POOL_HEAP, 3000, "main;b");
	synth_allocate(s, 500, 1000, POOL_HEAP, 2000, "main;c");
	synth_allocate(s, 750, 1500, POOL_HEAP, 2000, "main;d");
	report = synth_report(s, END_MS);
	assert_figure(report, "memory.heap.peak_bytes", 4100);
	assert_figure(report, "memory.heap.peak_time_ns", 750 * MS);
	assert_figure(report, "memory.heap.live_bytes", 100);
	assert_figure(report, "memory.heap.allocated_bytes", 7100);
	assert_figure(report, "memory.heap.average_bytes", 100 + 150 + 500 + 750);
	assert_int_equal(site_total(report, "b", "peak_bytes"), 0);
	assert_int_equal(site_total(report, "c", "peak_bytes"), 2000);
	assert_int_equal(site_total(report, "d", "mean_lifetime_ns"), 750 * MS);
}

TEST(steady_growth_is_a_leak_with_its_rate_and_age)
{
	const cJSON *report = synth_report(begin_growing(fx, POOL_HEAP, KEEP), END_MS);
	const cJSON *leak = at(report, "memory.heap.leaks.0");

	assert_length(report, "memory.heap.leaks", 1);
	assert_text(leak, "kind", "growing");
	assert_text(leak, "stack.0.function", "keep");
	assert_figure(leak, "allocations", 200);
	assert_figure(leak, "bytes", 200 * MIB);
	assert_figure(leak, "bytes_per_s", 100 * MIB);
	assert_figure(leak, "age_ns", 995 * MS);
}

TEST(growth_that_is_released_at_exit_is_still_a_leak)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	grow(s, 0, END_MS - 20, END_MS - 10, POOL_HEAP, KEEP);
	synth_exit(s, END_MS);
	report = synth_report(s, END_MS);
	assert_figure(report, "memory.heap.live_bytes", 0);
	assert_text(report, "memory.heap.leaks.0.kind", "growing");
	assert_figure(report, "memory.heap.leaks.0.bytes", 198 * MIB);
}

TEST(a_cache_that_has_filled_is_no_leak)
{
	struct synth *s = synth_begin(fx);

	for (int at_ms = 5; at_ms < END_MS; at_ms += 10)
		synth_allocate(s, at_ms, at_ms + 799 < END_MS ? at_ms + 799 : SYNTH_NEVER_FREED,
			       POOL_HEAP, MIB, "main;evicting");
	grow(s, 0, END_MS / 2, SYNTH_NEVER_FREED, POOL_HEAP, "main;filling");
	assert_length(synth_report(s, END_MS), "memory.heap.leaks", 0);
}

TEST(a_level_that_rises_and_falls_back_is_no_leak)
{
	struct synth *s = synth_begin(fx);

	for (int at_ms = 0; at_ms < END_MS; at_ms += 200)
		grow(s, at_ms, at_ms + 200, at_ms + 199, POOL_HEAP, KEEP);
	assert_length(synth_report(s, END_MS), "memory.heap.leaks", 0);
}

TEST(weights_and_imports_never_grow)
{
	struct synth *s = begin_growing(fx, POOL_TENSOR, "Model.__init__@/app/model.py:9");
	const cJSON *report;

	grow(s, 0, END_MS, SYNTH_NEVER_FREED, POOL_HEAP,
	     "_find_and_load@<frozen importlib._bootstrap>:1178");
	report = synth_report(s, END_MS);
	assert_text(report, "memory.tensor.sites.0.type", "weights");
	assert_length(report, "memory.tensor.leaks", 0);
	assert_length(report, "memory.heap.leaks", 0);
}

TEST(a_block_is_unfreed_only_if_its_process_was_seen_to_exit)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_allocate(s, 100, SYNTH_NEVER_FREED, POOL_HEAP, 5000, KEEP);
	synth_exit(s, 1000);
	synth_process(s, 0, 200, "still_running");
	synth_allocate(s, 100, SYNTH_NEVER_FREED, POOL_HEAP, 700, KEEP);
	report = synth_report(s, END_MS);
	assert_length(report, "memory.heap.leaks", 1);
	assert_text(report, "memory.heap.leaks.0.kind", "unfreed");
	assert_figure(report, "memory.heap.leaks.0.bytes", 5000);
	assert_figure(report, "memory.heap.leaks.0.age_ns", 900 * MS);
}

TEST(a_custom_block_is_placed_by_its_name_and_its_line)
{
	struct synth *s = synth_begin(fx);
	const cJSON *leak;

	synth_source(s, "custom", STATUS_EXACT, NULL);
	for (int i = 0; i < 50; i++)
		synth_allocate(s, 100 + i, SYNTH_NEVER_FREED, POOL_CUSTOM, MIB,
			       "main;decode@libown.so:7;page@[custom]");
	synth_exit(s, 1000);
	leak = row(synth_report(s, END_MS), "findings", "type", "leak");
	assert_figure(leak, "frame.line", 7);
	assert_true(starts_with(text(leak, "place"), "page, made at decode ("));
}

/* Without the probes, only resident memory can show whether the growth went on. */
TEST(growth_until_the_probes_came_off_needs_resident_growth)
{
	for (int is_leak = 0; is_leak <= 1; is_leak++) {
		struct synth *s = synth_begin(fx);

		grow(s, 0, 1500, SYNTH_NEVER_FREED, POOL_HEAP, KEEP);
		synth_add(s, 1500, RECORD_EPOCH_STOP, .epoch = { POOL_HEAP });
		if (is_leak)
			grow_resident(s);
		else
			synth_resident(s, 0, 300 * MIB);
		assert_length(synth_report(s, END_MS), "memory.heap.leaks", is_leak);
	}
}

TEST(first_touches_are_blamed_only_if_no_traced_pool_leaks)
{
	for (int is_traced = 0; is_traced <= 1; is_traced++) {
		struct synth *s = begin_growing(fx, POOL_RESIDENT, "main;fill");

		grow_resident(s);
		if (is_traced)
			grow(s, 0, END_MS, SYNTH_NEVER_FREED, POOL_HEAP, KEEP);
		assert_length(synth_report(s, END_MS), "memory.resident.leaks", is_traced ? 0 : 1);
	}
}

TEST(a_small_traced_leak_does_not_hide_a_large_one)
{
	struct synth *s = begin_growing(fx, POOL_RESIDENT, "main;fill");
	const cJSON *report;

	grow_resident(s);
	for (int ms = 0; ms < END_MS; ms += 10)
		synth_allocate(s, ms, SYNTH_NEVER_FREED, POOL_HEAP, 8192, KEEP);
	report = synth_report(s, END_MS);
	assert_length(report, "memory.heap.leaks", 1);
	assert_text(assert_first_finding(report, "leak"), "frame.function", "fill");
}

TEST(the_rates_of_processes_add_up)
{
	struct synth *s = begin_growing(fx, POOL_HEAP, KEEP);
	const cJSON *report;

	synth_process(s, 0, 200, "second");
	grow(s, 0, END_MS, SYNTH_NEVER_FREED, POOL_HEAP, KEEP);
	report = synth_report(s, END_MS);
	assert_figure(report, "memory.heap.leaks.0.bytes", 400 * MIB);
	assert_figure(report, "memory.heap.leaks.0.bytes_per_s", 200 * MIB);
	assert_figure(json_of(fx, "report --pid 200"), "memory.heap.leaks.0.bytes_per_s",
		      100 * MIB);
}

TEST(the_line_that_keeps_activations_is_blamed_and_not_the_model)
{
	struct synth *s =
		begin_growing(fx, POOL_TENSOR, "train@/app/train.py:40;Net.forward@/app/net.py:7");
	const cJSON *report;

	grow(s, 0, END_MS, SYNTH_NEVER_FREED, POOL_TENSOR,
	     "train@/app/train.py:40;Net.forward@/app/net.py:8;relu@/site-packages/torch/nn/"
	     "functional.py:1704");
	report = synth_report(s, END_MS);
	assert_length(report, "memory.tensor.leaks", 2);
	assert_text(report, "memory.tensor.leaks_by_type.0.type", "activations");
	assert_length(report, "memory.tensor.leaks_by_line", 1);
	assert_figure(report, "memory.tensor.leaks_by_line.0.bytes", 400 * MIB);
	assert_figure(row(report, "findings", "type", "leak"), "frame.line", 40);
}

TEST(a_first_touch_in_memset_is_blamed_on_its_caller)
{
	struct synth *s = begin_growing(fx, POOL_RESIDENT,
					"main;keep;std::vector<char>::resize;memset@libc.so.6");

	grow_resident(s);
	assert_text(row(synth_report(s, END_MS), "findings", "type", "leak"), "frame.function",
		    "keep");
}

TEST(a_collected_heap_that_grows_briefly_is_a_minor_leak)
{
	static const char *const stacks[][2] = { { "main;collect@libjvm.so", "low" },
						 { "main.load;runtime.mallocgc", "low" },
						 { "main;fill", "critical" } };

	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++) {
		struct synth *s = begin_growing(fx, POOL_RESIDENT, stacks[i][0]);

		for (int at_ms = 0; at_ms <= END_MS; at_ms += 50)
			synth_resident(s, at_ms, (10ULL + at_ms / 10) * MIB);
		assert_text(row(synth_report(s, END_MS), "findings", "type", "leak"), "severity",
			    stacks[i][1]);
	}
}

TEST(a_suppression_hides_the_leaks_that_it_matches)
{
	struct synth *s =
		begin_growing(fx, POOL_HEAP, "main;vendor_init@libvendor.so;reserve@libvendor.so");
	const cJSON *report;

	grow(s, 0, END_MS, SYNTH_NEVER_FREED, POOL_HEAP, "main;my_vendor_init");
	synth_save(s, END_MS, "opscope.ops");
	must(fx, "echo 'leak:^vendor_*t$' >known");
	report = json_of(fx, "report --suppressions known");
	assert_length(report, "memory.heap.leaks", 1);
	assert_text(report, "memory.heap.leaks.0.stack.0.function", "my_vendor_init");
	assert_figure(report, "memory.heap.suppressed_leaks.bytes", 200 * MIB);
}

TEST(the_level_is_unknown_while_a_process_that_was_cut_off_lives)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, END_MS, "main;work");
	synth_allocate(s, 0, SYNTH_NEVER_FREED, POOL_HEAP, 2048ULL * MIB, "main;load");
	synth_add(s, 200, RECORD_EPOCH_STOP, .epoch = { POOL_HEAP });
	synth_process(s, 0, 200, "worker");
	synth_run(s, 0, END_MS, "main;work");
	synth_allocate(s, 100, 1000, POOL_HEAP, 1000, "main;a");
	report = synth_report(s, END_MS);
	assert_between(number(report, "memory.heap.average_bytes"), 2048ULL * MIB, 2049ULL * MIB);
	assert_figure(report, "memory.heap.measured_ns", END_MS * MS);
	assert_null(find_row(report, "memory.patterns", "type", "spike"));
}

TEST(the_level_is_known_again_once_that_process_has_exited)
{
	struct synth *s = synth_begin(fx);

	synth_add(s, 0, RECORD_EPOCH_STOP, .epoch = { POOL_HEAP });
	synth_exit(s, 1000);
	synth_process(s, 0, 200, "worker");
	synth_allocate(s, 500, SYNTH_NEVER_FREED, POOL_HEAP, 1000, "main;a");
	synth_allocate(s, 600, 700, POOL_HEAP, 9000, "main;b");
	assert_figure(synth_report(s, END_MS), "memory.heap.average_bytes", 1000);
	assert_figure(json_of(fx, "report"), "memory.heap.peak_bytes", 10000);
}

TEST(a_later_epoch_finds_a_leak_while_another_process_stays_cut_off)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, END_MS, "main;work");
	grow_resident(s);
	synth_add(s, 100, RECORD_EPOCH_STOP, .epoch = { POOL_HEAP });
	synth_add(s, 500, RECORD_EPOCH_START, .epoch = { POOL_HEAP });
	grow(s, 500, END_MS, SYNTH_NEVER_FREED, POOL_HEAP, KEEP);
	synth_process(s, 0, 200, "launcher");
	synth_add(s, 100, RECORD_EPOCH_STOP, .epoch = { POOL_HEAP });
	report = synth_report(s, END_MS);
	assert_length(report, "memory.heap.leaks", 1);
	assert_figure(report, "memory.heap.peak_bytes", 150 * MIB);
	assert_between(number(report, "memory.heap.average_bytes"), 65 * MIB, 75 * MIB);
}

TEST(live_bytes_above_the_peak_are_said_to_be_a_sum)
{
	struct synth *s = synth_begin(fx);

	synth_allocate(s, 100, SYNTH_NEVER_FREED, POOL_HEAP, MIB, KEEP);
	synth_add(s, 200, RECORD_EPOCH_STOP, .epoch = { POOL_HEAP });
	synth_add(s, 500, RECORD_EPOCH_START, .epoch = { POOL_HEAP });
	synth_allocate(s, 600, SYNTH_NEVER_FREED, POOL_HEAP, MIB, KEEP);
	assert_figure(synth_report(s, END_MS), "memory.heap.live_bytes", 2 * MIB);
	assert_contains(must(fx, "opscope report"), "Live (heap) is above the peak");
	assert_contains(must(fx, "opscope report -f markdown"), "is above the peak");
	assert_contains(must(fx, "opscope report -f html"), "is above the peak");
}

/* The program keeps 300 MiB more after each round of its work, which takes 2 s. */
static const cJSON *report_on_steps(struct fixture *fx, int steps)
{
	struct synth *s = synth_begin(fx);
	int end_ms = (steps + 1) * 2000;

	synth_run(s, 0, end_ms, "main;work");
	synth_resident(s, 0, 10 * MIB);
	for (int i = 1; i <= steps; i++) {
		synth_allocate(s, i * 2000, SYNTH_NEVER_FREED, POOL_HEAP, 300 * MIB, KEEP);
		synth_resident(s, i * 2000, (10ULL + 300ULL * i) * MIB);
	}
	return synth_report(s, end_ms);
}

TEST(three_large_steps_may_be_loading_but_a_dozen_are_a_leak)
{
	assert_no_finding(report_on_steps(fx, 3), "leak");
	assert_figure(row(report_on_steps(fx, 12), "findings", "type", "leak"),
		      "evidence.bytes_per_s", 150 * MIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_site_is_charged_what_it_held_at_the_peak_of_the_pool),
		IN_FIXTURE(steady_growth_is_a_leak_with_its_rate_and_age),
		IN_FIXTURE(growth_that_is_released_at_exit_is_still_a_leak),
		IN_FIXTURE(a_cache_that_has_filled_is_no_leak),
		IN_FIXTURE(a_level_that_rises_and_falls_back_is_no_leak),
		IN_FIXTURE(weights_and_imports_never_grow),
		IN_FIXTURE(a_block_is_unfreed_only_if_its_process_was_seen_to_exit),
		IN_FIXTURE(a_custom_block_is_placed_by_its_name_and_its_line),
		IN_FIXTURE(growth_until_the_probes_came_off_needs_resident_growth),
		IN_FIXTURE(first_touches_are_blamed_only_if_no_traced_pool_leaks),
		IN_FIXTURE(a_small_traced_leak_does_not_hide_a_large_one),
		IN_FIXTURE(the_rates_of_processes_add_up),
		IN_FIXTURE(the_line_that_keeps_activations_is_blamed_and_not_the_model),
		IN_FIXTURE(a_first_touch_in_memset_is_blamed_on_its_caller),
		IN_FIXTURE(a_collected_heap_that_grows_briefly_is_a_minor_leak),
		IN_FIXTURE(a_suppression_hides_the_leaks_that_it_matches),
		IN_FIXTURE(the_level_is_unknown_while_a_process_that_was_cut_off_lives),
		IN_FIXTURE(the_level_is_known_again_once_that_process_has_exited),
		IN_FIXTURE(a_later_epoch_finds_a_leak_while_another_process_stays_cut_off),
		IN_FIXTURE(live_bytes_above_the_peak_are_said_to_be_a_sum),
		IN_FIXTURE(three_large_steps_may_be_loading_but_a_dozen_are_a_leak),
	};

	return RUN_TESTS(tests);
}
