/* Reports on a range of time, on several captures together, and on those that an agent rotated. */
#include "file_type.h"
#include "live/window.h"
#include "support/synthetic.h"

#define END_MS 3000

/*
 * In its first second it computes, with 10 calls of `early`. In the second it reads a file. In the
 * third it computes again, with 20 calls of `late`, all in the last 400 ms.
 */
static struct synth *begin_phases(struct fixture *fx)
{
	struct synth *s = synth_begin(fx);
	struct synth_node early = SYNTH_NODE(s, "early"), late = SYNTH_NODE(s, "late");

	synth_run(s, 0, 1000, "main;prepare");
	for (int at_ms = 0; at_ms < 1000; at_ms += 100)
		synth_call(s, at_ms, at_ms + 50, &early, 0);
	synth_block(s, 1000, 2000, WAIT_DISK, "main;load;read@libc.so.6");
	synth_add(s, 2000, RECORD_CALLS,
		  .calls = { CALLS_FILE, synth_string(s, "/data"), synth_string(s, "read"),
			     FILE_TYPE_REGULAR, .calls = 100, .total_ns = synth_ns(1000),
			     .bytes = 100000 });
	synth_run(s, 2000, END_MS, "main;finish");
	for (int at_ms = 2600; at_ms < END_MS; at_ms += 20)
		synth_call(s, at_ms, at_ms + 10, &late, 0);
	synth_allocate(s, 100, 2500, POOL_HEAP, 1000, "main;prepare");
	synth_allocate(s, 200, 300, POOL_HEAP, 9000, "main;prepare");
	synth_allocate(s, 2100, SYNTH_NEVER_FREED, POOL_HEAP, 500, "main;finish");
	synth_resident(s, 0, 90 * MIB);
	synth_resident(s, 500, 20 * MIB);
	synth_resident(s, 2500, 30 * MIB);
	return s;
}

static void assert_phases(const cJSON *report, double copies)
{
	assert_figure(report, "cpu.samples", copies * 200);
	assert_figure(report, "waits.totals.on_cpu_ns", copies * 2000 * MS);
	assert_figure(report, "waits.sites.0.total_ns", copies * 1000 * MS);
	assert_figure(report, "io.files.0.read.bytes", copies * 100000);
	assert_figure(op(report, "early"), "total_ns", copies * 500 * MS);
	assert_figure(op(report, "late"), "calls", copies * 20);
	assert_text(op(report, "late"), "status", "exact");
	assert_figure(report, "memory.heap.allocated_bytes", copies * 10500);
	assert_figure(report, "memory.heap.live_bytes", copies * 500);
	assert_length(report, "processes", copies);
}

TEST(a_range_of_whole_seconds_is_exact)
{
	const cJSON *report;

	assert_phases(synth_report(begin_phases(fx), END_MS), 1);
	report = json_of(fx, "report --from 1s --to 2s");
	assert_text(report, "session.start_time", "2023-11-14T22:13:21.000000Z");
	assert_figure(report, "session.duration_ns", 1000 * MS);
	assert_figure(report, "cpu.samples", 0);
	assert_figure(report, "waits.totals.on_cpu_ns", 0);
	assert_figure(report, "waits.totals.blocked_ns", 1000 * MS);
	assert_figure(report, "io.files.0.read.bytes", 100000);
	assert_length(report, "ops", 0);
	assert_text(source(report, "sched"), "status", "exact");
	assert_figure(report, "memory.resident.peak_bytes", 20 * MIB);
}

TEST(a_range_within_a_second_takes_its_share_and_says_so)
{
	const cJSON *report;

	synth_save(begin_phases(fx), END_MS, "opscope.ops");
	report = json_of(fx, "report --from 1750ms --to 2700ms");
	assert_figure(report, "session.duration_ns", 950 * MS);
	assert_figure(report, "cpu.samples", 70);
	assert_figure(report, "waits.totals.on_cpu_ns", 700 * MS);
	assert_figure(report, "waits.sites.0.total_ns", 250 * MS);
	assert_figure(report, "io.files.0.read.bytes", 25000);
	assert_text(source(report, "sched"), "status", "estimated");
	assert_text(report, "io.status", "estimated");
	/* An operator goes by where its calls fall, and not by time, which would give 14. */
	assert_figure(op(report, "late"), "calls", 5);
	assert_figure(op(report, "late"), "total_ns", 50 * MS);
	assert_text(op(report, "late"), "status", "estimated");
	assert_null(find_row(report, "ops", "name", "early"));
}

TEST(a_range_leaves_out_the_blocks_and_processes_from_before_it)
{
	struct synth *s = begin_phases(fx);
	const cJSON *report;

	synth_process(s, 100, 200, "before");
	synth_exit(s, 900);
	synth_process(s, 2900, 300, "after");
	synth_save(s, END_MS, "opscope.ops");
	report = json_of(fx, "report --from 2s --to 2800ms");
	assert_length(report, "processes", 1);
	assert_figure(report, "memory.heap.allocations", 1);
	assert_figure(report, "memory.heap.peak_bytes", 500);
	assert_figure(report, "memory.heap.unmatched_deallocations", 1);
	assert_figure(report, "memory.resident.peak_bytes", 30 * MIB);
	assert_int_equal(run(fx, "opscope report --from 3s"), 1);
}

static void save_host(struct synth *s, const char *host, double start_ms)
{
	s->host = host;
	s->start_ms = start_ms;
	synth_save(s, END_MS, host);
}

/* Both have the same numbers for their processes, threads and operators. */
TEST(merged_hosts_add_up_on_one_clock)
{
	const cJSON *report;

	save_host(begin_phases(fx), "first", 0);
	save_host(begin_phases(fx), "second", 2200);
	report = json_of(fx, "report second first");
	assert_phases(report, 2);
	assert_figure(report, "session.duration_ns", 5200 * MS);
	assert_text(report, "session.recordings.1.host", "second");
	assert_figure(report, "session.recordings.1.offset_ns", 2200 * MS);
	/* The peaks are at different times. At 2.5 s the first has 30 MiB, and the second 90. */
	assert_figure(report, "memory.resident.peak_bytes", 120 * MIB);
	assert_figure(report, "memory.heap.peak_bytes", 1500 + 10000);
	assert_figure(json_of(fx, "report first second --from 3200ms --to 4200ms"),
		      "waits.totals.blocked_ns", 1000 * MS);
}

TEST(a_merged_source_is_as_good_as_its_worst_capture)
{
	struct synth *s = begin_phases(fx);
	const cJSON *report;

	synth_source(s, "heap", STATUS_OFF, "--heap off");
	synth_source(s, "io", STATUS_ESTIMATED, "sampled");
	s->is_cut_short = true;
	save_host(s, "first", 0);
	save_host(begin_phases(fx), "second", 100);
	report = json_of(fx, "report first second");
	assert_text(source(report, "heap"), "status", "partial");
	assert_text(source(report, "io"), "status", "estimated");
	assert_text(source(report, "sched"), "status", "exact");
	assert_true(cJSON_IsFalse(at(report, "session.complete")));
}

TEST(a_copy_of_a_capture_is_not_counted_twice)
{
	save_host(begin_phases(fx), "first", 0);
	assert_int_equal(run(fx, "cp first copy; opscope report first copy"), 1);
	assert_contains(fx->err, "count twice");
}

static void save_rotated(struct synth *s)
{
	s->rotation_ms = 1000;
	synth_save(s, END_MS, "agent");
}

TEST(rotated_captures_together_are_the_whole_recording)
{
	const cJSON *report;

	save_rotated(begin_phases(fx));
	report = json_of(fx, "report agent");
	assert_phases(report, 1);
	assert_length(report, "session.recordings", 1);
	assert_figure(report, "memory.heap.peak_bytes", 10000);
	assert_figure(report, "memory.resident.peak_bytes", 90 * MIB);
}

TEST(a_resumed_capture_knows_what_stood_and_counts_only_its_own)
{
	const cJSON *report;

	save_rotated(begin_phases(fx));
	report = json_of(fx, "report agent/2.ops");
	assert_figure(report, "session.duration_ns", 1000 * MS);
	assert_text(report, "processes.0.name", "app");
	assert_figure(op(report, "late"), "calls", 20);
	assert_null(find_row(report, "ops", "name", "early"));
	assert_figure(report, "memory.heap.allocations", 1);
	assert_figure(report, "memory.heap.peak_bytes", 1000 + 500);
	assert_figure(report, "memory.heap.live_bytes", 500);
	assert_figure(report, "memory.resident.peak_bytes", 30 * MIB);
	assert_figure(report, "quality.recorder_cpu_ns", 10 * MS);
}

TEST(a_wait_across_a_rotation_is_split_and_not_repeated)
{
	struct synth *s = synth_begin(fx);

	synth_block(s, 600, 1300, WAIT_PIPE, "main;await");
	save_rotated(s);
	assert_figure(json_of(fx, "report agent/0.ops"), "waits.totals.blocked_ns", 400 * MS);
	assert_int_equal(list_total(json_of(fx, "report agent/1.ops"), "waits.sites", "total_ns"),
			 300 * MS);
	assert_int_equal(list_total(json_of(fx, "report agent"), "waits.sites", "total_ns"),
			 700 * MS);
}

/* The windows hold a half of the first second, and a tenth of the next. A scale is a running total.
 */
TEST(a_resumed_capture_scales_by_its_own_windows)
{
	struct synth *s = synth_begin(fx);
	struct synth_node add = SYNTH_NODE(s, "add", .flags = NODE_IS_IN_WINDOW, .scale = 1);

	synth_calls(s, 1000, &add, 50, 1, 0);
	synth_add(s, 1000, RECORD_OP_SCALE, .scale = { 1, 100, 50 });
	synth_calls(s, 2000, &add, 10, 1, 0);
	synth_add(s, 2000, RECORD_OP_SCALE, .scale = { 1, 200, 60 });
	save_rotated(s);
	assert_figure(op(json_of(fx, "report agent/0.ops"), "add"), "calls", 100);
	assert_figure(op(json_of(fx, "report agent/1.ops"), "add"), "calls", 100);
	assert_figure(op(json_of(fx, "report agent"), "add"), "calls", 200);
}

TEST(the_gpus_of_merged_hosts_stay_apart)
{
	const cJSON *report;

	for (int i = 0; i < 2; i++) {
		struct synth *s = synth_begin(fx);

		synth_source(s, "nvml", STATUS_EXACT, NULL);
		synth_add(s, 1000, RECORD_READING,
			  .reading = { QUANTITY_GPU_USED_BYTES, synth_string(s, "0: H100"),
				       1000 + i });
		save_host(s, i ? "second" : "first", i * 2000);
	}
	report = json_of(fx, "report first second");
	assert_figure(row(report, "gpu.devices", "name", "first 0: H100"), "max_used_bytes", 1000);
	assert_figure(row(report, "gpu.devices", "name", "second 0: H100"), "max_used_bytes", 1001);
	assert_text(json_of(fx, "report first"), "gpu.devices.0.name", "0: H100");
}

#define BRIEF_THREADS 10000

/* One thread runs throughout. Many others are named in the first 3 s, and never seen again. */
static struct synth *begin_named_threads(struct fixture *fx)
{
	struct synth *s = synth_begin(fx);

	synth_thread(s, 101, "python");
	synth_add(s, 0, RECORD_THREAD_NAME, .thread_name = { 101, synth_string(s, "loader") });
	synth_run(s, 0, END_MS, "main;load");
	for (int i = 0; i < BRIEF_THREADS; i++)
		synth_add(s, i * 0.3, RECORD_THREAD_NAME,
			  .thread_name = { 1000 + i, synth_string(s, "brief") });
	return s;
}

TEST(a_later_capture_has_the_names_of_threads)
{
	save_rotated(begin_named_threads(fx));
	assert_non_null(find_row(json_of(fx, "report agent/2.ops"), "waits.threads", "python_name",
				 "loader"));
}

static void count_record(void *count, struct record *record)
{
	++*(size_t *)count;
}

TEST(top_keeps_the_names_of_threads_but_not_without_bound)
{
	struct synth *s = begin_named_threads(fx);
	struct window window = {};
	struct error err;
	const struct profile *profile;
	FILE *stream;
	size_t older = 0;

	synth_run(s, END_MS, 12000, "main;load");
	synth_save(s, 12000, "opscope.ops");
	stream = fopen("opscope.ops", "re");
	assert_int_equal(window_open(&window, stream, &err), 0);
	while (window_read(&window))
		;
	rotation_state_replay(&window.before, count_record, &older);
	assert_true(older + window.records.count < BRIEF_THREADS / 2);
	profile = window_profile(&window, 0);
	assert_string_equal(profile_string(profile, profile->tasks.threads.items[0]->python_name),
			    "loader");
	window_cleanup(&window);
	fclose(stream);
}

static void add_reading(struct synth *s, enum quantity quantity, const char *subject,
			uint64_t value)
{
	synth_source(s, "pressure", STATUS_EXACT, NULL);
	synth_source(s, "throttling", STATUS_EXACT, NULL);
	synth_source(s, "counters", STATUS_EXACT, NULL);
	synth_add(s, END_MS, RECORD_READING,
		  .reading = { quantity, synth_string(s, subject), value, synth_ns(END_MS) });
}

static struct synth *begin_stalling(struct fixture *fx, const char *target, const char *pressure_of,
				    double stalled_ms)
{
	struct synth *s = synth_begin(fx);

	synth_property(s, PROPERTY_CONFIG, "target", target);
	synth_property(s, PROPERTY_CONFIG, "pressure_of", pressure_of);
	add_reading(s, QUANTITY_SOME_STALLED_NS, "memory", synth_ns(stalled_ms));
	add_reading(s, QUANTITY_FULL_STALLED_NS, "memory", synth_ns(stalled_ms / 2));
	synth_run(s, 0, 1000, "main;work");
	return s;
}

TEST(one_hosts_stalls_are_not_spread_over_the_others)
{
	const cJSON *report, *finding;

	save_host(begin_stalling(fx, "command", "host", 30), "first", 0);
	save_host(begin_stalling(fx, "cgroup /job", "/job", 1200), "second", 10);
	report = json_of(fx, "report first second");
	assert_figure(report, "pressure.memory.some_ns", 1200 * MS);
	assert_figure(report, "pressure.memory.full_ns", 600 * MS);
	assert_figure(report, "pressure.memory.some_share", 0.4);
	assert_text(report, "pressure.memory.host", "second");
	assert_text(report, "pressure.memory.of", "/job");
	assert_unknown(report, "pressure.of");
	finding = row(report, "findings", "type", "memory_pressure");
	assert_figure(finding, "share", 0.4);
	assert_text(finding, "summary",
		    "Tasks on second stall for 1.20 s while memory is reclaimed (/job)");
}

TEST(waits_on_one_host_do_not_explain_the_stalls_of_another)
{
	struct synth *s = begin_stalling(fx, "command", "host", 0);

	synth_block(s, 1000, END_MS, WAIT_DISK, "main;read");
	save_host(s, "first", 0);
	save_host(begin_stalling(fx, "command", "host", 1200), "second", 10);
	assert_text(row(json_of(fx, "report first second"), "findings", "type", "memory_pressure"),
		    "severity", "low");
}

TEST(a_limit_on_one_host_holds_back_nothing_on_another)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 1000, "main;work");
	synth_wait_for_cpu(s, 1000, END_MS)->state.party = PARTY_TARGET;
	add_reading(s, QUANTITY_THROTTLED_NS, "/job", 0);
	save_host(s, "first", 0);
	s = synth_begin(fx);
	add_reading(s, QUANTITY_THROTTLED_NS, "/job", synth_ns(1500));
	add_reading(s, QUANTITY_THROTTLED_PERIODS, "/job", 15);
	save_host(s, "second", 10);
	report = json_of(fx, "report first second");
	assert_no_finding(report, "throttled");
	assert_first_finding(report, "cpu_starved");
	assert_figure(row(report, "waits.throttling", "cgroup", "first /job"), "throttled_ns", 0);
	assert_figure(row(report, "waits.throttling", "cgroup", "second /job"), "periods", 15);
}

TEST(hosts_counters_add_up_unless_one_lacks_the_event)
{
	const cJSON *report;

	for (int i = 0; i < 2; i++) {
		struct synth *s = synth_begin(fx);

		add_reading(s, QUANTITY_COUNT, "cycles", i ? 3000 : 1000);
		add_reading(s, QUANTITY_COUNT, "instructions", 3000);
		if (i)
			add_reading(s, QUANTITY_COUNT, "tlb_misses", 7);
		save_host(s, i ? "second" : "first", 0);
	}
	report = json_of(fx, "report first second");
	assert_figure(report, "hardware_counters.cycles", 4000);
	assert_figure(report, "hardware_counters.instructions_per_cycle", 1.5);
	assert_unknown(report, "hardware_counters.tlb_misses");
}

TEST(what_two_recordings_of_a_host_both_read_counts_once)
{
	static const char *const names[] = { "early", "beside", "later" };
	static const double starts_ms[] = { 0, 10, 2 * END_MS };
	const cJSON *report;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct synth *s = begin_stalling(fx, "command", "host", 300);

		add_reading(s, QUANTITY_COUNT, "cycles", 1000);
		s->start_ms = starts_ms[i];
		synth_save(s, END_MS, names[i]);
	}
	report = json_of(fx, "report early beside later");
	assert_figure(report, "pressure.memory.some_ns", 600 * MS);
	assert_figure(report, "hardware_counters.cycles", 3000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_range_of_whole_seconds_is_exact),
		IN_FIXTURE(a_range_within_a_second_takes_its_share_and_says_so),
		IN_FIXTURE(a_range_leaves_out_the_blocks_and_processes_from_before_it),
		IN_FIXTURE(merged_hosts_add_up_on_one_clock),
		IN_FIXTURE(a_merged_source_is_as_good_as_its_worst_capture),
		IN_FIXTURE(a_copy_of_a_capture_is_not_counted_twice),
		IN_FIXTURE(rotated_captures_together_are_the_whole_recording),
		IN_FIXTURE(a_resumed_capture_knows_what_stood_and_counts_only_its_own),
		IN_FIXTURE(a_wait_across_a_rotation_is_split_and_not_repeated),
		IN_FIXTURE(a_resumed_capture_scales_by_its_own_windows),
		IN_FIXTURE(the_gpus_of_merged_hosts_stay_apart),
		IN_FIXTURE(a_later_capture_has_the_names_of_threads),
		IN_FIXTURE(top_keeps_the_names_of_threads_but_not_without_bound),
		IN_FIXTURE(one_hosts_stalls_are_not_spread_over_the_others),
		IN_FIXTURE(waits_on_one_host_do_not_explain_the_stalls_of_another),
		IN_FIXTURE(a_limit_on_one_host_holds_back_nothing_on_another),
		IN_FIXTURE(hosts_counters_add_up_unless_one_lacks_the_event),
		IN_FIXTURE(what_two_recordings_of_a_host_both_read_counts_once),
	};

	return RUN_TESTS(tests);
}
