/* The critical path of captures whose every wait and waker is known. */
#include "support/paths.h"
#include "support/synthetic.h"

#define IMPORT "_find_and_load@<frozen importlib._bootstrap>:1"

static const cJSON *path_of(struct synth *s, double end_ms)
{
	const cJSON *report = synth_report(s, end_ms);

	assert_path_adds_up(report);
	return report;
}

#define assert_time_at(report, function, ms) \
	assert_int_equal(path_time_at(report, function), (ms)*MS)
#define assert_time_in(report, kind, ms) assert_int_equal(path_time_in(report, kind), (ms)*MS)

/* The thread's first state names the thread that started it. */
static void be_started(struct synth *s, double at_ms, uint64_t process, uint32_t tid)
{
	struct record *state = synth_wait_for_cpu(s, at_ms, at_ms + 1);

	state->state.waker_process = process;
	state->state.waker_tid = tid;
}

TEST(a_wait_belongs_to_what_its_waker_did_meanwhile)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 200, "first@/app/a.py:1");
	synth_await(s, 200, 900, WAIT_PIPE, "first@/app/a.py:2", 2, 200);
	synth_run(s, 900, 1000, "first@/app/a.py:3");
	synth_process(s, 0, 200, "second");
	synth_run(s, 0, 300, "second@/app/b.py:1");
	synth_await(s, 300, 900, WAIT_NETWORK, "second@/app/b.py:2", 3, 300);
	synth_run(s, 900, 1000, "second@/app/b.py:3");
	synth_process(s, 0, 300, "third");
	synth_run(s, 0, 500, "third@/app/c.py:1");
	synth_block(s, 500, 900, WAIT_DISK, "load@/app/c.py:2");
	synth_run(s, 900, 1000, "third@/app/c.py:3");
	report = path_of(s, 1000);
	assert_time_at(report, "first", 300);
	assert_time_at(report, "second", 100);
	assert_time_at(report, "third", 200);
	assert_text(report, "path.parts.0.kind", "disk");
	assert_figure(report, "path.parts.0.pid", 300);
	assert_figure(report, "path.parts.0.share", 0.4);
	assert_time_in(report, "pipe", 0);
	/* Without the others, the wait is the pipe's. */
	assert_time_in(json_of(fx, "report --pid 100"), "pipe", 700);
	report = json_of(fx, "report --from 400ms --to 950ms");
	assert_path_adds_up(report);
	assert_time_in(report, "disk", 400);
}

TEST(a_pools_work_is_under_the_line_that_asked_for_it)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 100, "main@/app/a.py:1");
	synth_await(s, 100, 1000, WAIT_LOCK, "ask@/app/a.py:2;pthread_cond_wait@libc.so.6", 1, 101);
	synth_thread(s, 101, "pool");
	synth_run(s, 0, 1000, "work@libpool.so");
	report = path_of(s, 1000);
	assert_time_at(report, "ask", 900);
	assert_figure(report, "path.parts.0.tid", 101);
	assert_text(report, "path.parts.0.kind", "cpu");
}

/* The worker is on the path only while it is in `needed`, and most of its samples are not. */
TEST(only_the_samples_that_are_on_the_path_share_out_its_time)
{
	struct synth *s = synth_begin(fx);

	for (int at_ms = 0; at_ms < 1000; at_ms += 50) {
		synth_thread(s, 100, "app");
		synth_run(s, at_ms, at_ms + 40, "main@/app/a.py:1");
		synth_await(s, at_ms + 40, at_ms + 50, WAIT_LOCK, "main@/app/a.py:2", 1, 101);
		synth_thread(s, 101, "worker");
		synth_run(s, at_ms, at_ms + 40, "aside@/app/a.py:8");
		synth_run(s, at_ms + 40, at_ms + 50, "needed@/app/a.py:9");
	}
	assert_time_at(path_of(s, 1000), "needed", 200);
}

TEST(a_wait_that_times_out_and_is_begun_again_is_one_wait)
{
	for (int gap_ms = 0; gap_ms <= 8; gap_ms += 4) {
		struct synth *s = synth_begin(fx);

		synth_run(s, 0, 100, "main@/app/a.py:1");
		synth_block(s, 100, 500 - gap_ms, WAIT_LOCK, "main@/app/a.py:2");
		synth_run(s, 500 - gap_ms, 500, "main@/app/a.py:3");
		synth_await(s, 500, 1000, WAIT_LOCK, "main@/app/a.py:2", 1, 101);
		synth_thread(s, 101, "worker");
		synth_run(s, 0, 1000, "work@/app/a.py:9");
		assert_time_at(path_of(s, 1000), "work", gap_ms > 5 ? 500 : 900 - gap_ms);
	}
}

/* Another waiter times out just before the holder lets go, and has held nothing. */
TEST(a_wait_for_the_gil_that_times_out_is_the_holders)
{
	const char *for_gil = "main@/app/a.py:1;take_gil@python;pthread_cond_timedwait@libc.so.6";
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 100, "main@/app/a.py:1");
	synth_block(s, 100, 500, WAIT_LOCK, for_gil);
	synth_run(s, 500, 1000, "main@/app/a.py:1");
	synth_thread(s, 101, "holder");
	synth_run(s, 0, 500.2, "hold@/app/a.py:9");
	synth_block(s, 500.2, 1000, WAIT_LOCK, for_gil);
	synth_thread(s, 102, "waiter");
	synth_block(s, 0, 500.05, WAIT_LOCK, for_gil);
	synth_run(s, 500.05, 500.1, "main@/app/a.py:1");
	synth_block(s, 500.1, 1000, WAIT_LOCK, for_gil);
	assert_time_at(path_of(s, 1000), "hold", 400);
}

TEST(before_a_child_began_the_time_is_its_parents_and_its_exit_is_startup)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 100, "main@/app/a.py:1");
	synth_await(s, 100, 1000, WAIT_PIPE, "main@/app/a.py:2", 3, 300);
	synth_process(s, 0, 200, "shell");
	synth_run(s, 0, 400, "prepare@/app/b.py:1");
	synth_process(s, 400, 300, "tool");
	be_started(s, 400, 2, 200);
	synth_run(s, 401, 901, "tool@/app/c.py:1");
	synth_exit(s, 901);
	report = path_of(s, 1000);
	assert_time_at(report, "prepare", 300);
	assert_time_at(report, "tool", 500);
	assert_time_in(report, "startup", 99);
}

TEST(a_childs_exit_leads_to_its_main_thread_whichever_goes_last)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 100, "main@/app/a.py:1");
	synth_await(s, 100, 1000, WAIT_CHILD, "main@/app/a.py:2", 2, 201);
	synth_process(s, 100, 200, "job");
	synth_run(s, 100, 980, "train@/app/b.py:1");
	synth_thread(s, 201, "pool");
	synth_block(s, 100, 980, WAIT_LOCK, "idle");
	synth_run(s, 980, 1000, "do_exit@[kernel]");
	synth_exit(s, 1000);
	assert_time_at(path_of(s, 1000), "train", 880);
}

TEST(imports_loading_and_the_first_compilation_are_startup)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 100, "main@/app/a.py:1;" IMPORT);
	synth_wait_for_cpu(s, 100, 200);
	synth_block(s, 200, 300, WAIT_DISK, "main@/app/a.py:1;" IMPORT);
	synth_block(s, 300, 400, WAIT_DISK,
		    "main@/app/a.py:2;from_pretrained@/site-packages/m.py:1");
	synth_await(s, 400, 600, WAIT_PIPE,
		    "main@/app/a.py:3;compile@/site-packages/torch/_dynamo/convert_frame.py:1", 2,
		    200);
	synth_run(s, 600, 800, "main@/app/a.py:3;Net.forward@/app/a.py:9");
	/* Once the work has begun, loading a model is part of it. */
	synth_block(s, 800, 900, WAIT_DISK,
		    "main@/app/a.py:4;from_pretrained@/site-packages/m.py:1");
	synth_run(s, 900, 1000, "Py_FinalizeEx@python");
	synth_process(s, 400, 200, "cc1plus");
	synth_run(s, 400, 600, "main;parse");
	report = path_of(s, 1000);
	assert_time_in(report, "startup", 700);
	assert_figure(report, "path.work_ns", 300 * MS);
	assert_figure(row(report, "findings", "type", "io_bound"), "max_gain_ns", 100 * MS);
}

TEST(a_program_without_unwind_tables_is_not_startup_throughout)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 100, "_start;_dl_start@ld-linux-x86-64.so.2");
	synth_block(s, 100, 500, WAIT_SLEEP, "[incomplete];pause");
	synth_run(s, 500, 900, "[incomplete];work");
	synth_run(s, 900, 1000, "[incomplete];exit@libc.so.6;do_exit@[kernel]");
	assert_between(path_time_in(path_of(s, 1000), "startup"), 190 * MS, 210 * MS);
}

TEST(an_import_goes_on_through_an_incomplete_stack)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 100, "main@/app/a.py:1;" IMPORT);
	synth_run(s, 100, 400, "[incomplete];set_up");
	synth_run(s, 400, 500, "main@/app/a.py:1;" IMPORT);
	synth_run(s, 500, 1000, "main@/app/a.py:2");
	assert_time_in(path_of(s, 1000), "startup", 500);
}

TEST(the_probes_and_the_recorder_are_the_profilers)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 500, "main;work");
	synth_run(s, 500, 700, "main;work;asm_exc_int3@[kernel];bpf_prog_1@[kernel]");
	synth_wait_for_cpu(s, 700, 1000)->state.party = PARTY_RECORDER;
	assert_time_in(path_of(s, 1000), "profiler", 500);
	assert_time_in(json_of(fx, "report --all-frames"), "profiler", 500);
}

static void wait_on_socket(struct synth *s, enum wait_party party)
{
	synth_run(s, 0, 100, "main;work");
	synth_block(s, 100, 900, WAIT_OTHER, "main;epoll_wait@libc.so.6")[-1].state.party = party;
	synth_run(s, 900, 1000, "main;work");
}

TEST(a_wait_for_a_client_is_idle_and_one_for_a_server_is_the_networks)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	wait_on_socket(s, PARTY_CLIENT);
	report = path_of(s, 1000);
	assert_time_in(report, "idle", 800);
	assert_no_finding(report, "io_bound");
	s = synth_begin(fx);
	wait_on_socket(s, PARTY_SERVER);
	report = path_of(s, 1000);
	assert_time_in(report, "network", 800);
	assert_first_finding(report, "io_bound");
}

/* A listener hands the first request to thread 101, and the second to thread 102, which leads. */
TEST(a_pool_is_not_idle_while_another_of_its_threads_serves)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_block(s, 0, 100, WAIT_NETWORK, "main;accept@libc.so.6")[-1].state.party =
		PARTY_CLIENT;
	synth_run(s, 100, 101, "main;hand_over");
	synth_block(s, 101, 500, WAIT_NETWORK, "main;accept@libc.so.6")[-1].state.party =
		PARTY_CLIENT;
	synth_run(s, 500, 501, "main;hand_over");
	synth_block(s, 501, 1000, WAIT_NETWORK, "main;accept@libc.so.6");
	for (uint32_t tid = 101; tid <= 102; tid++) {
		double given_ms = tid == 101 ? 101 : 501, done_ms = tid == 101 ? 402 : 902;

		synth_thread(s, tid, "pool");
		synth_await(s, 0, given_ms, WAIT_LOCK, "take@/app/pool.py:1", 1, 100);
		synth_block(s, given_ms, given_ms + 1, WAIT_NETWORK, "read@/app/pool.py:2")[-1]
			.state.party = PARTY_CLIENT;
		synth_run(s, given_ms + 1, done_ms, "answer@/app/pool.py:3");
		synth_block(s, done_ms, 1000, WAIT_LOCK, "take@/app/pool.py:1");
	}
	synth_property(s, PROPERTY_CONFIG, "target", "pids");
	report = path_of(s, 1000);
	assert_figure(report, "path.lead.tid", 102);
	assert_time_at(report, "answer", 300 + 400);
}

TEST(a_standard_library_with_line_numbers_is_not_the_programs_own)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 600, "start_routine@libstdc++.so.6:105;multiply");
	synth_run(s, 600, 1000, "sort@libown.so:7;compare");
	report = path_of(s, 1000);
	assert_time_at(report, "multiply", 600);
	assert_time_at(report, "sort", 400);
}

TEST(a_wait_that_the_recording_cuts_is_no_finding)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_block(s, 0, 400, WAIT_PIPE, "main;read@libc.so.6");
	synth_run(s, 400, 600, "main;work");
	synth_block(s, 600, 1000, WAIT_NETWORK, "main;recv@libc.so.6");
	report = path_of(s, 1000);
	assert_time_in(report, "pipe", 400);
	assert_figure(report, "path.work_ns", 200 * MS);
	assert_no_finding(report, "io_bound");
}

TEST(the_lowest_rank_leads_and_its_launcher_is_startup)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_property(s, PROPERTY_CONFIG, "target", "command");
	synth_run(s, 0, 100, "launch@/app/run.py:1");
	synth_block(s, 100, 1000, WAIT_SLEEP, "launch@/app/run.py:2");
	for (uint32_t rank = 4; rank-- > 0;) {
		synth_process(s, 100, 200 + rank, "python")->identity.rank = rank + 1;
		be_started(s, 100, 1, 100);
		synth_run(s, 101, 900, "train@/app/a.py:1");
	}
	report = path_of(s, 1000);
	assert_figure(report, "path.lead.pid", 200);
	assert_figure(report, "path.parts.0.rank", 0);
	assert_time_in(report, "startup", 200);
}

TEST(a_loaders_worker_never_leads)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 10, "main@/app/a.py:1");
	synth_block(s, 10, 990, WAIT_SLEEP, "main@/app/a.py:2");
	synth_run(s, 990, 1000, "main@/app/a.py:3");
	synth_process(s, 0, 200, "worker");
	synth_run(s, 0, 1000, "_worker_loop@/site-packages/torch/utils/data/_utils/worker.py:1");
	assert_figure(path_of(s, 1000), "path.lead.pid", 100);
}

TEST(what_the_capture_lacks_is_unknown)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	synth_run(s, 0, 300, "main;work");
	synth_add(s, 500, RECORD_SAMPLE,
		  .sample = { s->tid, synth_stack(s, "main;seen"), synth_ns(10) });
	synth_run(s, 700, 1000, "main;work");
	report = path_of(s, 1000);
	assert_text(report, "path.status", "partial");
	assert_time_in(report, "unknown", 390);
	assert_time_at(report, "seen", 10);
	report = synth_report(synth_begin(fx), 1000);
	assert_text(report, "path.status", "unavailable");
	assert_unknown(report, "path.total_ns");
	assert_contains(must(fx, "opscope report"), "No critical path");
}

/* Of a container, whose busiest process ends half way. */
TEST(the_time_after_the_lead_has_ended_is_unknown_and_no_work)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	s->command = NULL;
	synth_run(s, 0, 500, "main;work");
	synth_exit(s, 500);
	report = path_of(s, 1000);
	assert_time_in(report, "unknown", 500);
	assert_figure(report, "path.work_ns", 500 * MS);
}

TEST(phases_are_the_leads_whichever_thread_spends_them)
{
	struct synth *s = synth_begin(fx);
	struct synth_node step = SYNTH_NODE(s, "step", .kind = OP_SCOPE);
	const char *const names[] = { "data",	   "forward",	    "backward",
				      "optimizer", "communication", "other" };
	const double shares[] = { 0.3, 0.1, 0.2, 0.1, 0.2, 0.1 };
	const cJSON *report;

	synth_property(s, PROPERTY_CONFIG, "step", "step");
	synth_run(s, 0, 500, "Net.forward@/app/a.py:1");
	for (int at = 500; at < 1000; at += 100) {
		synth_await(s, at, at + 30, WAIT_PIPE, "next@/torch/utils/data/dataloader.py:1", 1,
			    101);
		synth_run(s, at + 30, at + 40, "Net.forward@/app/a.py:1");
		synth_run(s, at + 40, at + 60, "torch::autograd::Engine::execute");
		synth_block(s, at + 60, at + 80, WAIT_LOCK,
			    "torch::autograd::Engine::execute;c10d::Work::wait");
		synth_run(s, at + 80, at + 90, "step@/torch/optim/sgd.py:1");
		synth_run(s, at + 90, at + 100, "log@/app/a.py:5");
		synth_call(s, at, at + 100, &step, 0);
	}
	synth_thread(s, 101, "worker");
	synth_run(s, 0, 1000, "Resize.forward@/app/a.py:9");
	report = path_of(s, 1000);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_figure(row(report, "steps.phases", "name", names[i]), "share", shares[i]);
}

/* Wakers are random, so they make circles, and states are dropped or overlap. */
static void add_random_thread(struct synth *s, unsigned short *seed, int threads)
{
	const char *const stacks[] = { "main@/app/a.py:1", IMPORT, "work", "[incomplete]",
				       "c10d::Work::wait" };

	for (int at_ms = (int)(nrand48(seed) % 200); at_ms < 1000;) {
		int end_ms = at_ms + 1 + (int)(nrand48(seed) % 60);
		const char *stack = stacks[nrand48(seed) % ARRAY_SIZE(stacks)];
		uint32_t waker = nrand48(seed) % (threads + 1);
		long choice = nrand48(seed) % 8;

		if (choice < 3)
			synth_run(s, at_ms, end_ms, stack);
		else if (choice == 3)
			be_started(s, at_ms, 1, 100 + waker);
		else if (choice < 7)
			synth_await(s, at_ms, end_ms, nrand48(seed) % WAIT_REASONS, stack, 1,
				    100 + waker)[-1]
				.state.party = nrand48(seed) % (WAIT_PARTIES + 1);
		at_ms = choice == 6 ? (at_ms + end_ms + 1) / 2 : end_ms;
	}
}

TEST(the_parts_of_any_capture_add_up)
{
	for (unsigned short number = 0; number < 40; number++) {
		unsigned short seed[3] = { number, 1, 2 };
		struct synth *s = synth_begin(fx);
		int threads = 1 + number * 2;

		for (int i = 0; i < threads; i++) {
			synth_thread(s, 100 + i, "app");
			add_random_thread(s, seed, threads);
		}
		path_of(s, 1000);
	}
}

TEST(a_stop_at_the_start_is_the_profilers_only_for_a_command)
{
	for (int is_command = 0; is_command < 2; is_command++) {
		struct synth *s = synth_begin(fx);

		synth_property(s, PROPERTY_CONFIG, "target", is_command ? "command" : "processes");
		synth_wait_for_cpu(s, 0, 400)->state.state = THREAD_STOPPED;
		synth_run(s, 400, 1000, "main;work");
		assert_time_in(path_of(s, 1000), is_command ? "profiler" : "other", 400);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(a_wait_belongs_to_what_its_waker_did_meanwhile),
		IN_FIXTURE(a_pools_work_is_under_the_line_that_asked_for_it),
		IN_FIXTURE(only_the_samples_that_are_on_the_path_share_out_its_time),
		IN_FIXTURE(a_wait_that_times_out_and_is_begun_again_is_one_wait),
		IN_FIXTURE(a_wait_for_the_gil_that_times_out_is_the_holders),
		IN_FIXTURE(before_a_child_began_the_time_is_its_parents_and_its_exit_is_startup),
		IN_FIXTURE(a_childs_exit_leads_to_its_main_thread_whichever_goes_last),
		IN_FIXTURE(imports_loading_and_the_first_compilation_are_startup),
		IN_FIXTURE(a_program_without_unwind_tables_is_not_startup_throughout),
		IN_FIXTURE(an_import_goes_on_through_an_incomplete_stack),
		IN_FIXTURE(the_probes_and_the_recorder_are_the_profilers),
		IN_FIXTURE(a_pool_is_not_idle_while_another_of_its_threads_serves),
		IN_FIXTURE(a_standard_library_with_line_numbers_is_not_the_programs_own),
		IN_FIXTURE(a_wait_for_a_client_is_idle_and_one_for_a_server_is_the_networks),
		IN_FIXTURE(a_wait_that_the_recording_cuts_is_no_finding),
		IN_FIXTURE(the_lowest_rank_leads_and_its_launcher_is_startup),
		IN_FIXTURE(a_loaders_worker_never_leads),
		IN_FIXTURE(what_the_capture_lacks_is_unknown),
		IN_FIXTURE(the_time_after_the_lead_has_ended_is_unknown_and_no_work),
		IN_FIXTURE(phases_are_the_leads_whichever_thread_spends_them),
		IN_FIXTURE(the_parts_of_any_capture_add_up),
		IN_FIXTURE(a_stop_at_the_start_is_the_profilers_only_for_a_command),
	};

	return RUN_TESTS(tests);
}
