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

/* A wait on a queue is for a lock, and only its stack shows that it is for data. */
static void await_loader(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, 750, "<module>@/app/train.py:7");
	synth_block(s, 750, END_MS, WAIT_LOCK,
		    is_healthy ? "<module>@/app/train.py:5;sem_wait@libc.so.6"
			       : "<module>@/app/train.py:5;_next_data@/site-packages/torch/utils/"
				 "data/dataloader.py:1448;sem_wait@libc.so.6");
}

TEST(io_bound)
{
	const cJSON *finding = find(fx, read_disk, "io_bound", 0.4, "high");

	assert_figure(finding, "max_gain_ns", 400 * MS);
	assert_text(finding, "frame.function", "load");
	finding = find(fx, await_loader, "io_bound", 0.25, "medium");
	assert_figure(finding, "evidence.data_loader_ns", 250 * MS);
	assert_figure(finding, "frame.line", 5);
}

/* Of the 2,000 ms for which two threads have work, one spends 500 waiting in this stack. */
static void wait_beside_worker(struct synth *s, const char *stack)
{
	synth_run(s, 0, END_MS, "main;work");
	synth_thread(s, 101, "waiter");
	synth_run(s, 0, 500, "start;work");
	synth_block(s, 500, END_MS, WAIT_LOCK, stack)->wait.lock = 1;
}

static void contend(struct synth *s, bool is_healthy)
{
	wait_beside_worker(s, is_healthy ? "start;await_job;pthread_cond_wait@libc.so.6"
					 : "start;update;pthread_mutex_lock@libc.so.6");
}

static void await_gil(struct synth *s, bool is_healthy)
{
	wait_beside_worker(
		s, is_healthy
			   ? "loop@/app/a.py:3;wait@/lib/python3.11/"
			     "threading.py:320;sem_wait@libc.so.6"
			   : "loop@/app/a.py:3;take_gil@python;pthread_cond_timedwait@libc.so.6");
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
		      500 * MS);
	assert_figure(find(fx, await_gpu, "synchronization", 0.6, "high"), "max_gain_ns", 600 * MS);
}

static void starve(struct synth *s, bool is_healthy)
{
	double running_ms = is_healthy ? 850 : 200;

	synth_run(s, 0, running_ms, "main;work");
	synth_wait_for_cpu(s, running_ms, END_MS);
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
	call_operator(s, is_healthy ? 10 : 80, 1);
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

static void spin(struct synth *s, bool is_healthy)
{
	double working_ms = is_healthy ? 900 : 200;

	synth_run(s, 0, END_MS, "main;work");
	synth_thread(s, 101, "worker");
	synth_run(s, 0, working_ms, "gomp_thread_start@libgomp.so.1;work");
	synth_run(s, working_ms, END_MS,
		  "gomp_thread_start@libgomp.so.1;gomp_barrier_wait_end@libgomp.so.1");
}

TEST(load_imbalance)
{
	assert_figure(find(fx, spin, "load_imbalance", 0.4, "high"), "evidence.spinning_ns",
		      800 * MS);
}

static void collect_garbage(struct synth *s, bool is_healthy)
{
	synth_run(s, 0, END_MS, "<module>@/app/a.py:1");
	for (int at_ms = 100; at_ms <= END_MS; at_ms += 100)
		synth_add(s, at_ms, RECORD_COLLECTION,
			  .collection = { s->tid, 2, synth_ns(is_healthy ? 2 : 20) });
}

TEST(gc_pressure)
{
	assert_figure(find(fx, collect_garbage, "gc_pressure", 0.2, "medium"),
		      "evidence.collections", 10);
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

TEST(spike)
{
	const cJSON *finding = find(fx, copy_briefly, "spike", 0.48, "high");

	assert_figure(finding, "evidence.time_ns", 100 * MS);
	assert_figure(finding, "evidence.duration_ns", 50 * MS);
	assert_text(finding, "frame.function", "copy");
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

TEST(fragmentation)
{
	assert_figure(find(fx, fragment, "fragmentation", 0.6, "high"), "evidence.ratio", 0.75);
}

/* The twin stalls as long, but for a CPU. */
static void stall(struct synth *s, bool is_healthy)
{
	work_in_memory(s, 100);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(io_bound),
		IN_FIXTURE(synchronization),
		IN_FIXTURE(cpu_starved_or_else_throttled),
		IN_FIXTURE(compute_bound_memory_bound_or_else_hot_operator),
		IN_FIXTURE(launch_overhead),
		IN_FIXTURE(load_imbalance),
		IN_FIXTURE(gc_pressure),
		IN_FIXTURE(leak),
		IN_FIXTURE(churn),
		IN_FIXTURE(spike),
		IN_FIXTURE(large_allocation),
		IN_FIXTURE(unused_memory),
		IN_FIXTURE(a_brief_block_is_not_called_unused),
		IN_FIXTURE(fragmentation),
		IN_FIXTURE(memory_pressure),
		IN_FIXTURE(a_finding_is_only_as_sure_as_its_source),
		IN_FIXTURE(gates_trip_on_the_worst_finding_and_on_the_peak),
	};

	return RUN_TESTS(tests);
}
