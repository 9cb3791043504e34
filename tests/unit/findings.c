/* Each type of finding, on a program that has the fault, and on a twin that is healthy. */
#include "support/synthetic.h"

#define END_MS 1000

/* Adds what the program did in END_MS. */
typedef void program(struct synth *s, bool is_healthy);

static const cJSON *report_on(struct fixture *fx, program *add_program, bool is_healthy)
{
	struct synth *s = synth_begin(fx);

	add_program(s, is_healthy);
	return synth_report(s, END_MS);
}

/* Returns the finding, which the healthy twin must not have. */
static const cJSON *find(struct fixture *fx, program *add_program, const char *type, double share,
			 const char *severity)
{
	const cJSON *finding = row(report_on(fx, add_program, false), "findings", "type", type);

	assert_figure(finding, "share", share);
	assert_text(finding, "severity", severity);
	assert_no_finding(report_on(fx, add_program, true), type);
	return finding;
}

/* The twin leaves its reading to a thread in the background. */
static void read_disk(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, is_healthy ? END_MS : 600, "main;work");
	if (is_healthy)
		synth_thread(s, 101, "reader");
	synth_block(s, 600, END_MS, WAIT_DISK, "main;load;read@libc.so.6");
}

#define IN_LOADER \
	"<module>@/app/train.py:5;_next_data@/site-packages/torch/utils/data/dataloader.py:1448"
#define IN_WORKER \
	"_worker_loop@/site-packages/torch/utils/data/_utils/worker.py:349;decode@/app/data.py:9"

/* The worker is as busy in the twin, where it keeps ahead. */
static void await_loader(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, is_healthy ? END_MS : 750, "<module>@/app/train.py:7");
	if (!is_healthy)
		synth_await(s, 750, END_MS, WAIT_PIPE, IN_LOADER ";poll@libc.so.6", 2, 200);
	synth_process(s, 0, 200, "worker");
	synth_run(s, 0, END_MS, IN_WORKER);
}

/* Batches are always ready, but making them takes the CPU. In the twin another program takes it. */
static void share_cpu_with_loader(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, 600, "<module>@/app/train.py:7");
	synth_wait_for_cpu(s, 600, END_MS)->state.party =
		is_healthy ? PARTY_BYSTANDER : PARTY_TARGET;
	synth_process(s, 0, 200, "worker");
	synth_run(s, 600, END_MS, IN_WORKER);
}

TEST(io_bound)
{
	const cJSON *finding = find(fx, read_disk, "io_bound", 0.4, "high");

	assert_figure(finding, "max_gain_ns", 400 * MS);
	assert_text(finding, "frame.function", "load");
	finding = find(fx, await_loader, "io_bound", 0.25, "medium");
	assert_figure(finding, "evidence.data_loader_ns", 250 * MS);
	assert_figure(finding, "frame.line", 9);
	assert_figure(finding, "pid", 200);
	assert_contains(text(finding, "suggestion"), "num_workers");
	finding = find(fx, share_cpu_with_loader, "io_bound", 0.4, "high");
	assert_figure(finding, "frame.line", 9);
	assert_contains(text(finding, "suggestion"), "more workers would not help");
	assert_no_finding(report_on(fx, share_cpu_with_loader, false), "cpu_starved");
}

/* The main thread waits in this stack for a quarter of the time, for a thread that is in `hold`. */
static void wait_for_holder(struct synth *s, const char *stack, const char *hold)
{
	synth_run(s, 0, 750, "main;work");
	synth_await(s, 750, END_MS, WAIT_LOCK, stack, 1, 101)->wait.lock = 1;
	synth_thread(s, 101, "holder");
	synth_run(s, 0, END_MS, hold);
}

static void contend(struct synth *s, bool is_healthy)
{
	wait_for_holder(s,
			is_healthy ? "main;await_job;pthread_cond_wait@libc.so.6"
				   : "main;read;pthread_mutex_lock@libc.so.6",
			"start;update");
}

static void await_gil(struct synth *s, bool is_healthy)
{
	wait_for_holder(
		s,
		is_healthy ? "loop@/app/a.py:3;wait@/lib/python3.11/"
			     "threading.py:320;sem_wait@libc.so.6"
			   : "loop@/app/a.py:3;take_gil@python;pthread_cond_timedwait@libc.so.6",
		"log@/app/a.py:9");
}

/* Only a thread in the background waits for the lock. */
static void contend_aside(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, END_MS, "main;work");
	synth_thread(s, 101, "waiter");
	synth_run(s, 0, 100, "start;work");
	synth_await(s, 100, END_MS, WAIT_LOCK, "start;update;pthread_mutex_lock@libc.so.6", 1, 100);
}

/* The twin launches as many kernels, and then waits for them, so it is the GPU that is the limit.
 */
static void launch_kernels(struct synth *s, bool is_healthy)
{
	synth_source(s, "cuda", STATUS_EXACT, NULL);
	synth_run(s, 0, END_MS, "main;work");
	synth_add(s, END_MS, RECORD_CALLS,
		  .calls = { CALLS_LAUNCH, synth_string(s, "kernel"), .calls = 20000,
			     .total_ns = synth_ns(100) });
	synth_add(s, END_MS, RECORD_GPU_SPAN,
		  .gpu_span = { s->tid, CALLS_SYNC, synth_string(s, "cudaDeviceSynchronize"),
				synth_ns(is_healthy ? 600 : 50) });
	synth_add(s, END_MS, RECORD_CALLS,
		  .calls = { CALLS_SYNC, .name = synth_string(s, "cudaDeviceSynchronize"),
			     .calls = 10, .total_ns = synth_ns(is_healthy ? 600 : 50) });
}

static void await_gpu(struct synth *s, bool is_healthy)
{
	launch_kernels(s, !is_healthy);
}

TEST(synchronization)
{
	assert_text(find(fx, contend, "synchronization", 0.25, "medium"), "frame.function",
		    "update");
	assert_figure(find(fx, await_gil, "synchronization", 0.25, "medium"), "evidence.gil_ns",
		      250 * MS);
	assert_no_finding(report_on(fx, contend_aside, false), "synchronization");
}

static void starve(struct synth *s, bool is_healthy)
{
	double running_ms = is_healthy ? 850 : 200;

	synth_run(s, 0, running_ms, "main;work");
	synth_wait_for_cpu(s, running_ms, END_MS)->state.party = PARTY_TARGET;
}

/* A cgroup's limit explains 750 of the 800 ms of waiting. The twin has a limit that it stays under.
 */
static void throttle(struct synth *s, bool is_healthy)
{
	starve(s, false);
	synth_add(s, END_MS, RECORD_READING,
		  .reading = { QUANTITY_THROTTLED_NS, synth_string(s, "/job"),
			       synth_ns(is_healthy ? 0 : 750), synth_ns(END_MS) });
}

TEST(only_the_programs_own_threads_make_starving_its_fault)
{
	const enum wait_party parties[] = { PARTY_TARGET, PARTY_BYSTANDER, PARTY_UNKNOWN,
					    PARTY_RECORDER };
	const char *const severities[] = { "critical", "low", "low", NULL };

	for (size_t i = 0; i < ARRAY_SIZE(parties); i++) {
		struct synth *s = synth_begin(fx);
		const cJSON *finding;

		synth_run(s, 0, 200, "main;work");
		synth_wait_for_cpu(s, 200, END_MS)->state.party = parties[i];
		finding = find_row(synth_report(s, END_MS), "findings", "type", "cpu_starved");
		if (severities[i])
			assert_text(finding, "severity", severities[i]);
		else
			assert_null(finding);
	}
}

TEST(cpu_starved_or_else_throttled)
{
	find(fx, starve, "cpu_starved", 0.8, "critical");
	find(fx, throttle, "throttled", 0.75, "critical");
	assert_no_finding(report_on(fx, throttle, false), "cpu_starved");
}

/* Ten calls of 60 ms, on a machine that does 100 GFLOP and 20 GB a second. */
static void call_operator(struct synth *s, double gflops_per_s, double gb_per_s)
{
	struct synth_node node = SYNTH_NODE(s, "op", .work = WORK_FORMULA,
					    .flops = (uint64_t)(gflops_per_s * 60 * MS),
					    .bytes = (uint64_t)(gb_per_s * 60 * MS));

	synth_peaks(s, 100, 20);
	synth_run(s, 0, END_MS, "main;work");
	synth_calls(s, END_MS, &node, 10, 60, 0);
}

static void compute(struct synth *s, bool is_healthy)
{
	call_operator(s, is_healthy ? 30 : 80, 1);
}

static void move_bytes(struct synth *s, bool is_healthy)
{
	call_operator(s, 1, is_healthy ? 2 : 15);
}

/* An operator that a roof explains is not also called hot. */
static void be_slow(struct synth *s, bool is_healthy)
{
	compute(s, !is_healthy);
}

TEST(compute_bound_memory_bound_or_else_hot_operator)
{
	assert_figure(find(fx, compute, "compute_bound", 0.6, "high"), "evidence.gflops_per_s", 80);
	assert_figure(find(fx, move_bytes, "memory_bound", 0.6, "high"), "evidence.gb_per_s", 15);
	assert_text(find(fx, be_slow, "hot_operator", 0.6, "medium"), "operator", "op");
}

/* A call moves 900 MB. The twin is as quick, on a machine whose cache holds that. */
static void overflow_cache(struct synth *s, bool is_healthy)
{
	synth_property(s, PROPERTY_HOST, "cache_bytes", is_healthy ? "1000000000" : "800000000");
	move_bytes(s, false);
}

/* The job shows that it can have two CPUs. Then its leader waits while it has one, or both. */
static struct synth *begin_waiting_beside(struct fixture *fx, uint32_t running)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 500, "main;work");
	synth_wait_for_cpu(s, 500, 900)->state.party = PARTY_TARGET;
	synth_run(s, 900, END_MS, "main;work");
	for (uint32_t i = 0; i < running; i++) {
		synth_thread(s, 101 + i, "helper");
		synth_run(s, i ? 500 : 0, 900, "helper;work");
	}
	return s;
}

TEST(a_wait_while_one_of_the_jobs_cpus_is_free_is_no_starving)
{
	assert_no_finding(synth_report(begin_waiting_beside(fx, 1), END_MS), "cpu_starved");
	assert_figure(row(synth_report(begin_waiting_beside(fx, 2), END_MS), "findings", "type",
			  "cpu_starved"),
		      "share", 0.4);
}

TEST(more_ready_threads_than_cpus_is_starving_though_one_is_free)
{
	struct synth *s = begin_waiting_beside(fx, 1);

	synth_thread(s, 102, "queued");
	synth_wait_for_cpu(s, 500, 900)->state.party = PARTY_TARGET;
	assert_figure(row(synth_report(s, END_MS), "findings", "type", "cpu_starved"), "share",
		      0.4);
}

TEST(advice_fits_the_machine)
{
	find(fx, overflow_cache, "memory_bound", 0.6, "high");
	for (int has_bf16 = 0; has_bf16 < 2; has_bf16++) {
		struct synth *s = synth_begin(fx);
		const cJSON *finding;

		synth_property(s, PROPERTY_HOST, "has_bf16", has_bf16 ? "1" : "0");
		compute(s, false);
		finding = row(synth_report(s, END_MS), "findings", "type", "compute_bound");
		assert_int_equal(strstr(text(finding, "suggestion"), "bf16") != NULL, has_bf16);
	}
}

/* Two lines take turns to multiply matrices of one shape. */
static void multiply_at_two_lines(struct synth *s, double first_ms, double second_ms)
{
	struct synth_node mm = SYNTH_NODE(s, "mm", .shape = "f32[64,64] f32[64,64]",
					  .work = WORK_FORMULA, .flops = 1000, .bytes = 1000);

	synth_operator_function(s, "call_mm", "mm");
	for (int i = 0; i < 20; i++) {
		double at_ms = i * (first_ms + second_ms), next_ms = at_ms + first_ms;

		synth_run(s, at_ms, next_ms, "first@/app/a.py:3;call_mm");
		synth_call(s, at_ms, next_ms, &mm, 0);
		synth_run(s, next_ms, next_ms + second_ms, "second@/app/a.py:6;call_mm");
		synth_call(s, next_ms, next_ms + second_ms, &mm, 0);
	}
}

TEST(one_shape_that_is_far_slower_at_one_line_is_pointed_at)
{
	struct synth *s = synth_begin(fx);
	const cJSON *finding;

	multiply_at_two_lines(s, 1, 49);
	finding = assert_first_finding(synth_report(s, END_MS), "hot_operator");
	assert_figure(finding, "frame.line", 6);
	assert_figure(finding, "share", 0.98);
	assert_contains(text(finding, "summary"), "49 times as long here as at first (a.py:3)");
	s = synth_begin(fx);
	multiply_at_two_lines(s, 20, 30);
	finding = assert_first_finding(synth_report(s, END_MS), "hot_operator");
	assert_null(strstr(text(finding, "summary"), "times as long"));
}

/* Eight ranks, each of which imports for 500 ms, and then has the operator for 60% of its work. */
TEST(ranks_do_not_multiply_a_share)
{
	struct synth *s = synth_begin(fx);
	const cJSON *finding;

	for (uint32_t rank = 0; rank < 8; rank++) {
		struct synth_node node;

		synth_process(s, 0, 200 + rank, "python")->identity.rank = rank + 1;
		node = SYNTH_NODE(s, "op");
		synth_run(s, 0, 500, "_find_and_load@<frozen importlib._bootstrap>:1");
		synth_run(s, 500, END_MS, "main;work");
		synth_call(s, 700, END_MS, &node, 0);
	}
	finding = row(synth_report(s, END_MS), "findings", "type", "hot_operator");
	assert_figure(finding, "share", 0.6);
	assert_figure(finding, "max_gain_ns", 300 * MS);
}

static void call_briefly(struct synth *s, bool is_healthy)
{
	struct synth_node node = SYNTH_NODE(s, "op");

	synth_run(s, 0, END_MS, "main;work");
	if (is_healthy)
		synth_calls(s, END_MS, &node, 500, 1, 0);
	else
		synth_calls(s, END_MS, &node, 50000, 0.01, 0);
}

TEST(launch_overhead)
{
	assert_figure(find(fx, call_briefly, "launch_overhead", 0.5, "high"),
		      "evidence.short_calls", 50000);
	assert_figure(find(fx, launch_kernels, "launch_overhead", 0.95, "critical"),
		      "evidence.launches", 20000);
}

/* The calls that were timed add up to a tenth of what the samples show in them. */
TEST(short_operators_count_as_sampled_though_few_were_timed)
{
	struct synth *s = synth_begin(fx);
	struct synth_node add = SYNTH_NODE(s, "add");

	synth_operator_function(s, "call_add", "add");
	synth_run(s, 0, 600, "step@/app/a.py:3;call_add@libtorch_cpu.so");
	synth_run(s, 600, END_MS, "step@/app/a.py:3");
	synth_calls(s, END_MS, &add, 60000, 0.001, 0);
	assert_figure(assert_first_finding(synth_report(s, END_MS), "launch_overhead"),
		      "max_gain_ns", END_MS * MS);
}

TEST(views_that_have_no_probe_are_overhead_too)
{
	struct synth *s = synth_begin(fx);
	struct synth_node add = SYNTH_NODE(s, "add");

	synth_operator_function(s, "call_add", "add");
	synth_operator_function(s, "call_select", "select");
	synth_run(s, 0, 600, "step@/app/a.py:3;call_add@libtorch_cpu.so");
	synth_run(s, 600, END_MS, "step@/app/a.py:3;call_select@libtorch_cpu.so");
	synth_calls(s, END_MS, &add, 60000, 0.01, 0);
	assert_figure(assert_first_finding(synth_report(s, END_MS), "launch_overhead"),
		      "max_gain_ns", END_MS * MS);
}

TEST(calls_that_are_barely_short_are_mostly_work)
{
	struct synth *s = synth_begin(fx);
	struct synth_node root = SYNTH_NODE(s, "sqrt");

	synth_run(s, 0, END_MS, "main;work");
	synth_calls(s, END_MS, &root, 50000, 0.019, 0);
	assert_no_finding(synth_report(s, END_MS), "launch_overhead");
}

TEST(a_short_operators_kernel_is_no_overhead)
{
	struct synth *s = synth_begin(fx);
	struct synth_node root = SYNTH_NODE(s, "sqrt");

	synth_operator_function(s, "call_sqrt", "sqrt");
	synth_run(s, 0, 800, "step@/app/a.py:3;call_sqrt@libtorch_cpu.so;loop@libtorch_cpu.so");
	synth_run(s, 800, END_MS, "step@/app/a.py:3;call_sqrt@libtorch_cpu.so");
	synth_calls(s, END_MS, &root, 100000, 0.01, 0);
	assert_no_finding(synth_report(s, END_MS), "launch_overhead");
}

#define IN_TEAM "step@/app/a.py:4;GOMP_parallel@libgomp.so.1;work"

static void spin_beside(struct synth *s, const char *stack, double working_ms)
{
	synth_run(s, 0, END_MS, stack);
	synth_thread(s, 101, "worker");
	synth_run(s, 0, working_ms, "gomp_thread_start@libgomp.so.1;work");
	synth_run(s, working_ms, END_MS,
		  "gomp_thread_start@libgomp.so.1;gomp_barrier_wait_end@libgomp.so.1");
}

static void spin(struct synth *s, bool is_healthy)
{
	spin_beside(s, IN_TEAM, is_healthy ? 900 : 200);
}

static void spin_beside_serial_code(struct synth *s, bool is_healthy)
{
	spin_beside(s, "step@/app/a.py:5", 10);
}

/* As OpenBLAS's does when NumPy is imported. */
static void spin_once_in_another_pool(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, END_MS, IN_TEAM);
	synth_thread(s, 101, "worker");
	synth_run(s, 0, 100, "gomp_thread_start@libgomp.so.1;gomp_barrier_wait_end@libgomp.so.1");
	synth_block(s, 100, END_MS, WAIT_LOCK, "gomp_thread_start@libgomp.so.1");
}

TEST(load_imbalance)
{
	const cJSON *finding = find(fx, spin, "load_imbalance", 0.4, "high");

	assert_figure(finding, "evidence.spinning_ns", 800 * MS);
	assert_figure(finding, "frame.line", 4);
	assert_no_finding(report_on(fx, spin_beside_serial_code, false), "load_imbalance");
	assert_no_finding(report_on(fx, spin_once_in_another_pool, false), "load_imbalance");
}

static void collect_garbage(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, END_MS, "<module>@/app/a.py:1");
	for (int at_ms = 100; at_ms <= END_MS; at_ms += 100)
		synth_add(s, at_ms, RECORD_COLLECTION,
			  .collection = { s->tid, 2, synth_ns(is_healthy ? 2 : 20) });
}

static void collect_in_imports(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, 500, "<module>@/app/a.py:1;_find_and_load@<frozen importlib._bootstrap>:1");
	synth_add(s, 400, RECORD_COLLECTION, .collection = { s->tid, 2, synth_ns(300) });
	synth_run(s, 500, END_MS, "<module>@/app/a.py:2");
}

TEST(gc_pressure)
{
	assert_no_finding(report_on(fx, collect_in_imports, false), "gc_pressure");
	assert_figure(find(fx, collect_garbage, "gc_pressure", 0.2, "medium"),
		      "evidence.collections", 10);
}

/* The twin spreads the same time over five lines. */
static void compute_at_line(struct synth *s, bool is_healthy)
{
	for (int i = 0; i < 5; i++) {
		scoped(memory) char *stack = string_printf(
			"%s@/app/a.py:%d;apply@/site-packages/pandas/frame.py:%d",
			i ? "main" : "<lambda>", is_healthy || i > 2 ? 10 + i : 9, i + 1);

		synth_run(s, i * 200, i * 200 + 200, stack);
	}
}

static void sleep_at_line(struct synth *s, bool is_healthy)
{
	synth_property(s, PROPERTY_CONFIG, "target", "command");
	synth_run(s, 0, 100, "main");
	synth_block(s, 100, 900, WAIT_SLEEP, is_healthy ? "timeout+0x24d0" : "retry@/app/a.py:3");
	synth_run(s, 900, END_MS, "main");
}

TEST(hot_line)
{
	assert_figure(find(fx, sleep_at_line, "hot_line", 0.8, "medium"), "frame.line", 3);
	assert_figure(find(fx, compute_at_line, "hot_line", 0.6, "medium"), "frame.line", 9);
}

/* The twin's loop is waiting in its own poll. */
static void block_loop(struct synth *s, bool is_healthy)
{
#define IN_LOOP "<module>@/app/a.py:20;_run_once@/lib/python3.11/asyncio/base_events.py:1"
	synth_run(s, 0, 100, IN_LOOP ";handle@/app/a.py:3");
	synth_block(s, 100, 900, WAIT_NETWORK,
		    is_healthy ? IN_LOOP ";epoll_wait@libc.so.6"
			       : IN_LOOP ";handle@/app/a.py:4;recv@libc.so.6");
	synth_run(s, 900, END_MS, IN_LOOP ";handle@/app/a.py:5");
}

static void block_notebook(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, 100, IN_LOOP);
	synth_block(s, 100, 900, WAIT_SLEEP,
		    IN_LOOP
		    ";run_code@/site-packages/IPython/core/interactiveshell.py:1;cell@/tmp/1.py:1");
	synth_run(s, 900, END_MS, IN_LOOP);
}

/* libuv has line numbers in some builds of Node.js. */
static void poll_in_libuv(struct synth *s, bool is_healthy)
{
	struct dictionary *dictionary = &s->writer.dictionary;
	struct frame frame = { synth_string(s, "uv__io_poll"), synth_string(s, "node"),
			       synth_string(s, "../deps/uv/src/unix/linux.c"), 1368 };

	synth_run(s, 0, 100, "main;uv_run");
	synth_block(s, 100, 900, WAIT_OTHER, "main")->wait.stack =
		dictionary_add_stack(dictionary, synth_stack(s, "main;uv_run"),
				     dictionary_add_frame(dictionary, &frame));
	synth_run(s, 900, END_MS, "main;uv_run");
}

TEST(blocked_event_loop)
{
	assert_no_finding(report_on(fx, poll_in_libuv, false), "blocked_event_loop");
	assert_figure(find(fx, block_loop, "blocked_event_loop", 0.8, "critical"), "frame.line", 4);
	assert_no_finding(report_on(fx, block_loop, false), "io_bound");
	assert_no_finding(report_on(fx, block_notebook, false), "blocked_event_loop");
}

/* Five calls each trace for 50 ms, build for 100 and run for 50. The twin's are at five lines. */
static void compile_again(struct synth *s, bool is_healthy)
{
	for (int i = 0; i < 5; i++) {
		scoped(memory) char *call =
			string_printf("main@/app/a.py:%d", is_healthy ? i + 1 : 7);
		scoped(memory) char *trace = concat(call, ";cache_miss@/jax/_src/pjit.py:1", NULL);
		scoped(memory) char *build =
			concat(trace, ";backend_compile@/jax/_src/compiler.py:1", NULL);

		synth_run(s, i * 200, i * 200 + 50, trace);
		synth_run(s, i * 200 + 50, i * 200 + 150, build);
		synth_run(s, i * 200 + 150, i * 200 + 200, call);
	}
}

TEST(recompilation)
{
	const cJSON *finding = find(fx, compile_again, "recompilation", 600 / 850.0, "critical");

	assert_figure(finding, "evidence.compilations", 5);
	assert_figure(finding, "frame.line", 7);
}

TEST(what_is_too_small_to_matter_is_not_shown)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 0, 80, "main");
	synth_block(s, 80, 120, WAIT_DISK, "main;load");
	for (int at_ms = 1; at_ms < 120; at_ms++)
		synth_allocate(s, at_ms, SYNTH_NEVER_FREED, POOL_HEAP, 100, "main;keep");
	assert_length(synth_report(s, 120), "findings", 0);
}

static void work_in_memory(struct synth *s, uint64_t resident_mib)
{
	synth_run(s, 0, END_MS, "main;work");
	synth_resident(s, 0, resident_mib * MIB);
}

/* 1 MiB every 10 ms. */
static void leak_blocks(struct synth *s, bool is_healthy)
{
	work_in_memory(s, 200);
	for (int at_ms = 5; at_ms < END_MS; at_ms += 10)
		synth_allocate(s, at_ms, is_healthy ? at_ms + 4 : SYNTH_NEVER_FREED, POOL_HEAP, MIB,
			       "main;keep");
}

/* The linker leaves 3 MiB unfreed. In the twin it is a compilation that runs it. */
static void run_linker(struct synth *s, bool is_healthy)
{
	synth_resident(s, 0, 100 * MIB);
	synth_run(s, 0, 100, "main@/app/a.py:1");
	synth_await(
		s, 100, 400, WAIT_CHILD,
		is_healthy
			? "main@/app/a.py:2;compile@/site-packages/torch/_inductor/compile_fx.py:1"
			: "main@/app/a.py:2",
		2, 200);
	synth_run(s, 400, END_MS, "main@/app/a.py:3");
	synth_process(s, 100, 200, "ld");
	synth_run(s, 100, 400, "_start@ld;link@ld");
	for (int i = 0; i < 3; i++)
		synth_allocate(s, 101 + i, SYNTH_NEVER_FREED, POOL_HEAP, MIB,
			       "_start@ld;read_symbols@ld");
	synth_exit(s, 400);
}

/* One line leaves 3 MiB unfreed. In the twin it does so by compiling. */
static void leave_unfreed(struct synth *s, bool is_healthy)
{
	synth_resident(s, 0, 100 * MIB);
	synth_run(s, 0, END_MS, "main@/app/a.py:1");
	for (int i = 0; i < 3; i++)
		synth_allocate(s, 101 + i, SYNTH_NEVER_FREED, POOL_HEAP, MIB,
			       is_healthy
				       ? "main@/app/a.py:2;compile@/site-packages/torch/_inductor/"
					 "compile_fx.py:1"
				       : "main@/app/a.py:2;parse@/site-packages/yaml/parser.py:1");
	synth_exit(s, END_MS);
}

TEST(a_compiler_and_its_tools_do_not_leak)
{
	find(fx, leave_unfreed, "leak", 0.03, "low");
	find(fx, run_linker, "leak", 0.03, "low");
}

TEST(leak)
{
	const cJSON *finding = find(fx, leak_blocks, "leak", 0.5, "high");

	assert_figure(finding, "max_gain_bytes", 100 * MIB);
	assert_figure(finding, "evidence.bytes_per_s", 100 * MIB);
	assert_text(finding, "frame.function", "keep");
}

/* 10,000 blocks, and 200 ms in the allocator. The twin's blocks live too long to be reused. */
static void churn_blocks(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, 800, "main;work");
	synth_run(s, 800, END_MS, "main;format;malloc@libc.so.6");
	for (int i = 0; i < 10000; i++)
		synth_allocate(s, 1 + i * 0.09, 1 + i * 0.09 + (is_healthy ? 50 : 0.01), POOL_HEAP,
			       48, "main;format");
}

TEST(churn)
{
	assert_text(find(fx, churn_blocks, "churn", 0.2, "medium"), "frame.function", "format");
}

/* The twin needs its 48 MiB for most of the run. */
static void copy_briefly(struct synth *s, bool is_healthy)
{
	work_in_memory(s, 100);
	synth_allocate(s, 1, SYNTH_NEVER_FREED, POOL_HEAP, 10 * MIB, "main;load");
	synth_allocate(s, 100, is_healthy ? 900 : 150, POOL_HEAP, 48 * MIB, "main;copy");
}

static void copy_in_an_epoch(struct synth *s, bool is_healthy)
{
	copy_briefly(s, false);
	synth_add(s, 800, RECORD_EPOCH_STOP, .epoch.pool = POOL_HEAP);
}

TEST(spike)
{
	const cJSON *finding = find(fx, copy_briefly, "spike", 0.48, "high");

	assert_figure(finding, "evidence.time_ns", 100 * MS);
	assert_figure(finding, "evidence.duration_ns", 50 * MS);
	assert_text(finding, "frame.function", "copy");
	assert_text(row(report_on(fx, copy_in_an_epoch, false), "findings", "type", "spike"),
		    "severity", "low");
}

/* A model's weights are meant to be large. */
static void allocate_large(struct synth *s, bool is_healthy)
{
	work_in_memory(s, 160);
	synth_allocate(s, 1, SYNTH_NEVER_FREED, POOL_TENSOR, 80 * MIB,
		       is_healthy ? "Model.__init__@/app/a.py:9" : "load_table@/app/a.py:20");
}

TEST(large_allocation)
{
	assert_figure(find(fx, allocate_large, "large_allocation", 0.5, "low"), "frame.line", 20);
}

static void leave_untouched(struct synth *s, bool is_healthy)
{
	work_in_memory(s, 100);
	synth_allocate(s, 1, SYNTH_NEVER_FREED, POOL_HEAP, 40 * MIB, "main;reserve");
	synth_add(s, END_MS, RECORD_USAGE,
		  .usage = { POOL_HEAP, synth_stack(s, "main;reserve"), .size_bytes = 40 * MIB,
			     .age_ns = synth_ns(END_MS - 1), .evidence = EVIDENCE_RESIDENCY,
			     .touched_bytes = is_healthy ? 30 * MIB : 10 * MIB });
}

/* The one look at it came while a fifth had been written. */
TEST(a_brief_block_is_not_called_unused)
{
	struct synth *s = synth_begin(fx);

	work_in_memory(s, 100);
	synth_allocate(s, 100, 130, POOL_HEAP, 50 * MIB, "main;divide");
	synth_add(s, 130, RECORD_USAGE,
		  .usage = { POOL_HEAP, synth_stack(s, "main;divide"), .size_bytes = 50 * MIB,
			     .age_ns = synth_ns(30), .evidence = EVIDENCE_RESIDENCY,
			     .touched_bytes = 10ULL * MIB });
	assert_no_finding(synth_report(s, END_MS), "unused_memory");
	assert_null(strstr(must(fx, "opscope report"), "Never touched"));
}

TEST(unused_memory)
{
	assert_figure(find(fx, leave_untouched, "unused_memory", 0.3, "medium"), "max_gain_bytes",
		      30 * MIB);
}

static void fragment(struct synth *s, bool is_healthy)
{
	uint64_t free_bytes = is_healthy ? 30 * MIB : 60 * MIB;

	work_in_memory(s, 100);
	synth_add(s, END_MS, RECORD_LAYOUT,
		  .layout = { .anonymous_bytes = 100 * MIB,
			      .survey = SURVEY_CHUNKS,
			      .heap_live_bytes = 80 * MIB - free_bytes,
			      .heap_free_bytes = free_bytes });
}

TEST(a_heap_that_each_step_fills_again_is_not_fragmented)
{
	for (int is_refilled = 0; is_refilled < 2; is_refilled++) {
		struct synth *s = synth_begin(fx);

		synth_source(s, "layout", STATUS_ESTIMATED, "polled");
		synth_resident(s, 0, 200 * MIB);
		for (int i = 0; i < 3; i++) {
			uint64_t live_bytes = is_refilled && i == 1 ? 150 * MIB : 30 * MIB;

			synth_add(s, 100 + i * 100, RECORD_LAYOUT,
				  .layout = { .anonymous_bytes = 200 * MIB,
					      .survey = SURVEY_CHUNKS,
					      .heap_live_bytes = live_bytes,
					      .heap_free_bytes = 160 * MIB - live_bytes });
		}
		assert_int_equal(
			!find_row(synth_report(s, 400), "findings", "type", "fragmentation"),
			is_refilled);
	}
}

TEST(fragmentation)
{
	assert_figure(find(fx, fragment, "fragmentation", 0.6, "high"), "evidence.ratio", 0.75);
}

/* The twin stalls as long, but for a CPU. */
static void stall(struct synth *s, bool is_healthy)
{
	work_in_memory(s, 100);
	synth_property(s, PROPERTY_CONFIG, "target", "cgroup /job");
	synth_property(s, PROPERTY_CONFIG, "pressure_of", "/job");
	synth_add(s, END_MS, RECORD_READING,
		  .reading = { QUANTITY_SOME_STALLED_NS,
			       synth_string(s, is_healthy ? "cpu" : "memory"), synth_ns(100),
			       synth_ns(END_MS) });
}

TEST(memory_pressure)
{
	assert_figure(find(fx, stall, "memory_pressure", 0.1, "medium"), "max_gain_ns", 100 * MS);
}

TEST(a_finding_is_only_as_sure_as_its_source)
{
	struct synth *s = synth_begin(fx);

	read_disk(s, false);
	synth_source(s, "sched", STATUS_PARTIAL, "some threads were missed");
	assert_text(row(synth_report(s, END_MS), "findings", "type", "io_bound"), "status",
		    "partial");
	s = synth_begin(fx);
	read_disk(s, false);
	synth_source(s, "sched", STATUS_UNAVAILABLE, "the verifier refused it");
	assert_no_finding(synth_report(s, END_MS), "io_bound");
}

TEST(gates_trip_on_the_worst_finding_and_on_the_peak)
{
	assert_text(report_on(fx, leak_blocks, false), "findings.0.severity", "high");
	assert_int_equal(run(fx, "opscope report --fail-on medium"), 3);
	assert_int_equal(run(fx, "opscope report --fail-on high"), 3);
	assert_int_equal(run(fx, "opscope report --fail-on critical"), 0);
	assert_int_equal(run(fx, "opscope report --max-memory 199M"), 3);
	assert_int_equal(run(fx, "opscope report --max-memory 200M"), 0);
}

TEST(short_operators_on_a_gpu_are_overhead_once_and_only_if_the_host_hardly_waits)
{
	for (int waits = 0; waits < 2; waits++) {
		struct synth *s = synth_begin(fx);
		struct synth_node add = SYNTH_NODE(s, "add", .flags = NODE_IS_ON_DEVICE);

		launch_kernels(s, waits);
		synth_calls(s, END_MS, &add, 40000, 0.01, 0);
		assert_int_equal(
			count_rows(synth_report(s, END_MS), "findings", "type", "launch_overhead"),
			waits ? 0 : 1);
	}
}

TEST(a_wait_for_a_gpu_that_may_be_busy_is_low)
{
	const cJSON *finding = find(fx, await_gpu, "synchronization", 0.6, "low");

	assert_figure(finding, "max_gain_ns", 600 * MS);
	assert_contains(text(finding, "suggestion"), "--device-time");
}

/* Tasks of the host stall for 800 ms. The target has already run for as long. */
static const cJSON *find_host_pressure(struct synth *s)
{
	synth_property(s, PROPERTY_CONFIG, "target", "command");
	synth_property(s, PROPERTY_CONFIG, "pressure_of", "host");
	synth_run(s, 0, 800, "main;work");
	synth_add(s, END_MS, RECORD_READING,
		  .reading = { QUANTITY_SOME_STALLED_NS, synth_string(s, "memory"), synth_ns(800),
			       synth_ns(END_MS) });
	return row(synth_report(s, END_MS), "findings", "type", "memory_pressure");
}

TEST(pressure_that_others_share_counts_as_far_as_the_targets_show_it)
{
	struct synth *s = synth_begin(fx);

	synth_run(s, 800, END_MS, "main;work");
	assert_text(find_host_pressure(s), "severity", "low");
	s = synth_begin(fx);
	synth_run(s, 800, END_MS, "main;work;try_to_free_pages@[kernel];shrink_node@[kernel]");
	assert_figure(find_host_pressure(s), "max_gain_ns", 200 * MS);
	s = synth_begin(fx);
	synth_block(s, 800, END_MS, WAIT_DISK, "main;work");
	assert_text(find_host_pressure(s), "severity", "medium");
}

/* Four threads keep four CPUs busy, and the leader waits behind them for 800 ms. */
TEST(throttling_of_several_cpus_is_not_all_one_threads)
{
	struct synth *s = synth_begin(fx);
	const cJSON *report;

	starve(s, false);
	for (uint32_t i = 0; i < 4; i++) {
		synth_thread(s, 101 + i, "helper");
		synth_run(s, 200, 800, "helper;work");
		synth_wait_for_cpu(s, 800, END_MS)->state.party = PARTY_NOBODY;
	}
	synth_add(s, END_MS, RECORD_READING,
		  .reading = { QUANTITY_THROTTLED_NS, synth_string(s, "/job"), synth_ns(4 * 200),
			       synth_ns(END_MS) });
	report = synth_report(s, END_MS);
	assert_figure(row(report, "findings", "type", "throttled"), "max_gain_ns", 200 * MS);
	assert_figure(row(report, "findings", "type", "cpu_starved"), "max_gain_ns", 600 * MS);
}

TEST(another_containers_limit_holds_nothing_back)
{
	struct synth *s = synth_begin(fx);
	uint32_t container = synth_string(s, "0123456789ab");
	const cJSON *report;

	starve(s, false);
	synth_process(s, 0, 200, "neighbour")->identity.container = container;
	synth_run(s, 200, 210, "main;work");
	synth_add(s, END_MS, RECORD_READING,
		  .reading = { QUANTITY_THROTTLED_NS, synth_string(s, "/docker-0123456789ab.scope"),
			       synth_ns(750), synth_ns(END_MS) });
	report = synth_report(s, END_MS);
	assert_no_finding(report, "throttled");
	assert_first_finding(report, "cpu_starved");
}

TEST(unseen_collections_are_in_the_count_as_they_are_in_the_time)
{
	struct synth *s = synth_begin(fx);
	const cJSON *finding;

	collect_garbage(s, false);
	synth_add(s, END_MS, RECORD_REST,
		  .rest = { synth_string(s, "gc"), synth_ns(END_MS / 2.0) });
	finding = row(synth_report(s, END_MS), "findings", "type", "gc_pressure");
	assert_figure(finding, "evidence.pause_ns", 400 * MS);
	assert_figure(finding, "evidence.collections", 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(io_bound),
		IN_FIXTURE(synchronization),
		IN_FIXTURE(cpu_starved_or_else_throttled),
		IN_FIXTURE(compute_bound_memory_bound_or_else_hot_operator),
		IN_FIXTURE(launch_overhead),
		IN_FIXTURE(a_short_operators_kernel_is_no_overhead),
		IN_FIXTURE(calls_that_are_barely_short_are_mostly_work),
		IN_FIXTURE(short_operators_count_as_sampled_though_few_were_timed),
		IN_FIXTURE(views_that_have_no_probe_are_overhead_too),
		IN_FIXTURE(load_imbalance),
		IN_FIXTURE(gc_pressure),
		IN_FIXTURE(only_the_programs_own_threads_make_starving_its_fault),
		IN_FIXTURE(a_wait_while_one_of_the_jobs_cpus_is_free_is_no_starving),
		IN_FIXTURE(more_ready_threads_than_cpus_is_starving_though_one_is_free),
		IN_FIXTURE(advice_fits_the_machine),
		IN_FIXTURE(one_shape_that_is_far_slower_at_one_line_is_pointed_at),
		IN_FIXTURE(ranks_do_not_multiply_a_share),
		IN_FIXTURE(hot_line),
		IN_FIXTURE(blocked_event_loop),
		IN_FIXTURE(recompilation),
		IN_FIXTURE(what_is_too_small_to_matter_is_not_shown),
		IN_FIXTURE(a_compiler_and_its_tools_do_not_leak),
		IN_FIXTURE(leak),
		IN_FIXTURE(churn),
		IN_FIXTURE(spike),
		IN_FIXTURE(large_allocation),
		IN_FIXTURE(unused_memory),
		IN_FIXTURE(a_brief_block_is_not_called_unused),
		IN_FIXTURE(fragmentation),
		IN_FIXTURE(a_heap_that_each_step_fills_again_is_not_fragmented),
		IN_FIXTURE(memory_pressure),
		IN_FIXTURE(a_finding_is_only_as_sure_as_its_source),
		IN_FIXTURE(gates_trip_on_the_worst_finding_and_on_the_peak),
		IN_FIXTURE(
			short_operators_on_a_gpu_are_overhead_once_and_only_if_the_host_hardly_waits),
		IN_FIXTURE(a_wait_for_a_gpu_that_may_be_busy_is_low),
		IN_FIXTURE(pressure_that_others_share_counts_as_far_as_the_targets_show_it),
		IN_FIXTURE(throttling_of_several_cpus_is_not_all_one_threads),
		IN_FIXTURE(another_containers_limit_holds_nothing_back),
		IN_FIXTURE(unseen_collections_are_in_the_count_as_they_are_in_the_time),
	};

	return RUN_TESTS(tests);
}
