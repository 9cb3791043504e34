/* Reports of captures in which sources rested, and the slowdown that a report claims. */
#include "sources/operators/cost_meter.h"
#include "support/paths.h"
#include "support/synthetic.h"

static void add_rest(struct synth *s, const char *name, double from_ms, double to_ms)
{
	synth_add(s, to_ms, RECORD_REST,
		  .rest = { synth_string(s, name), synth_ns(to_ms - from_ms) })
		->process = 0;
}

static void add_samples(struct synth *s, double from_ms, int count, const char *stack)
{
	for (int i = 0; i < count; i++)
		synth_add(s, from_ms + i + 1, RECORD_SAMPLE,
			  .sample = { s->tid, synth_stack(s, stack), synth_ns(SYNTH_SAMPLE_MS) });
}

/* In each second, a turn of 40 ms is a quarter on a CPU and the rest on the disk. */
static const cJSON *report_turns(struct fixture *fx, int samples_in_each_rest)
{
	struct synth *s = synth_begin(fx);

	for (int ms = 0; ms < 5000; ms += 1000) {
		synth_run(s, ms, ms + 10, "parse@/app/a.py:1");
		synth_block(s, ms + 10, ms + 39, WAIT_DISK, "load@/app/a.py:2");
		synth_block(s, ms + 39, ms + 40, WAIT_DISK, "load@/app/a.py:2");
		add_rest(s, "sched", ms + 40, ms + 1000);
		add_samples(s, ms + 40, samples_in_each_rest, "parse@/app/a.py:1");
	}
	return synth_report(s, 5000);
}

TEST(waits_in_rests_are_estimated_from_turns)
{
	const cJSON *report = report_turns(fx, 24);

	assert_path_adds_up(report);
	assert_between(path_time_at(report, "parse"), 1250 * MS, 1250 * MS);
	assert_between(path_time_at(report, "load"), 3749.99 * MS, 3750 * MS);
	assert_text(report, "path.status", "estimated");
	assert_between(number(assert_first_finding(report, "io_bound"), "share"), 0.749, 0.75);
	assert_figure(source(report, "sched"), "rest_share", 0.96);
	assert_text(report, "waits.reasons_status", "partial");
	assert_text(report, "waits.sites_status", "partial");
}

TEST(samples_outweigh_what_turns_predict)
{
	const cJSON *report = report_turns(fx, 96);

	assert_path_adds_up(report);
	assert_int_equal(path_time_at(report, "load"), 150 * MS);
	assert_no_finding(report, "io_bound");
}

TEST(a_rest_that_is_unlike_the_turns_stays_unknown)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 20, "parse@/app/a.py:1");
	synth_block(s, 20, 21, WAIT_DISK, "load@/app/a.py:2");
	synth_run(s, 21, 50, "parse@/app/a.py:1");
	add_rest(s, "sched", 50, 1050);
	add_samples(s, 50, 98, "parse@/app/a.py:1");
	add_rest(s, "sched", 1050, 9000);
	report = synth_report(s, 9000);
	assert_path_adds_up(report);
	assert_between(path_time_at(report, "load"), MS, 270 * MS);
	assert_between(path_time_at(report, "parse"), 0, 1030 * MS);
	assert_text(report, "path.status", "partial");
}

TEST(the_collectors_share_is_of_the_time_that_it_was_watched)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "gc", STATUS_PARTIAL, NULL);
	synth_run(s, 0, 4000, "main@/app/a.py:1");
	synth_add(s, 500, RECORD_COLLECTION, .collection = { s->tid, 2, synth_ns(300) });
	add_rest(s, "gc", 1000, 4000);
	assert_figure(synth_report(s, 4000), "memory.gc.time_share", 0.3);
}

static void add_slowdown(struct synth *s, uint64_t process, double delay_ms, double work_ms)
{
	synth_add(s, 1000, RECORD_SLOWDOWN, .slowdown = { synth_ns(delay_ms), synth_ns(work_ms) })
		->process = process;
}

TEST(the_slowdown_is_the_worst_threads_and_names_the_option)
{
	struct synth *s = synth_begin(fx);

	synth_property(s, PROPERTY_CONFIG, "budget_percent", "5");
	synth_property(s, PROPERTY_CONFIG, "ops", "exact");
	synth_run(s, 0, 1000, "main");
	add_slowdown(s, 0, 80, 8000);
	add_slowdown(s, 1, 200, 800);
	synth_process(s, 0, 200, "brief");
	add_slowdown(s, 2, 10, 5);
	assert_figure(synth_report(s, 1000), "quality.slowdown_share", 0.26);
	assert_contains(must(fx, "opscope report"),
			"over the budget of 5%, which does not limit --ops");
}

TEST(a_capture_that_does_not_say_has_no_slowdown)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 1000, "main");
	assert_unknown(synth_report(s, 1000), "quality.slowdown_share");
}

TEST(windows_measure_what_the_clocks_in_probes_miss)
{
	struct cost_meter meter = {};

	/* A call takes 1 ms. In a window, probes clock 0.2 ms of each and truly add 0.6. */
	for (int i = 0; i < 2000; i++)
		cost_meter_add(&meter, (struct stretch){ 500 * MS, 500 },
			       (struct stretch){ 16 * MS, 10, 2 * MS });
	assert_between(cost_meter_ratio(&meter), 2.95, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(waits_in_rests_are_estimated_from_turns),
		IN_FIXTURE(samples_outweigh_what_turns_predict),
		IN_FIXTURE(a_rest_that_is_unlike_the_turns_stays_unknown),
		IN_FIXTURE(the_collectors_share_is_of_the_time_that_it_was_watched),
		IN_FIXTURE(the_slowdown_is_the_worst_threads_and_names_the_option),
		IN_FIXTURE(a_capture_that_does_not_say_has_no_slowdown),
		IN_FIXTURE(windows_measure_what_the_clocks_in_probes_miss),
	};

	return RUN_TESTS(tests);
}
