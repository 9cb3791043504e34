/* A GPU's own times: their join with the host's, and each verdict with a twin that is healthy. */
#include "device_ring.h"
#include "support/synthetic.h"

#define END_MS 1000
#define CALL_MS 0.004
#define LATENCY_MS 0.005
#define AT(line) "<module>@/app/train.py:" #line
#define GEMM "gemm"
#define ALLREDUCE "ncclDevKernel_AllReduce"

/* One thread and its GPU, which runs each stream's work in order. */
struct job {
	struct synth *s;
	double now_ms;
	double free_ms[2];
	uint64_t correlation;
	uint64_t period; /* of the next calls' stacks; 0 skips them */
};

static struct job begin(struct fixture *fx)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "device_time", STATUS_EXACT, NULL);
	synth_property(s, PROPERTY_CONFIG, "device_time", "on");
	return (struct job){ s, .period = 1 };
}

static void compute(struct job *job, double ms, const char *stack)
{
	synth_run(job->s, job->now_ms, job->now_ms + ms, stack);
	job->now_ms += ms;
}

/* CUDA spins while it waits. */
static void call(struct job *job, enum gpu_work work, double ms, const char *stack)
{
	compute(job, ms, stack);
	synth_add(job->s, job->now_ms, RECORD_GPU_CALL,
		  .gpu_call = { job->s->tid, work, ++job->correlation, synth_ns(ms),
				job->period ? 0 : GPU_IS_SKIPPED });
	if (job->period)
		synth_add(job->s, job->now_ms, RECORD_GPU_STACK,
			  .gpu_stack = { job->correlation, synth_stack(job->s, stack), job->period,
					 job->s->layer });
}

static struct record *execute(struct job *job, const char *name, int stream, double ms)
{
	job->free_ms[stream] = MAX(job->free_ms[stream], job->now_ms + LATENCY_MS) + ms;
	return synth_add(job->s, job->free_ms[stream], RECORD_GPU_ACTIVITY,
			 .gpu_activity = { GPU_KERNEL, synth_string(job->s, name), 0, stream,
					   job->correlation, synth_ns(ms) });
}

static void launch(struct job *job, const char *name, int stream, double ms, const char *stack)
{
	call(job, GPU_KERNEL, CALL_MS, stack);
	execute(job, name, stream, ms);
}

static void await(struct job *job, const char *stack)
{
	call(job, GPU_WAIT, MAX(MAX(job->free_ms[0], job->free_ms[1]) - job->now_ms, 0) + CALL_MS,
	     stack);
}

static const cJSON *end(struct job *job)
{
	await(job, AT(99));
	return synth_report(job->s, job->now_ms);
}

typedef void step(struct job *job, bool is_healthy);

static const cJSON *repeat(struct fixture *fx, step *take_step, bool is_healthy)
{
	struct job job = begin(fx);

	while (MAX(job.now_ms, job.free_ms[0]) < END_MS)
		take_step(&job, is_healthy);
	return end(&job);
}

/* The fault must be the first finding, at its line. The twin is held by nothing but its GPU. */
static const cJSON *find(struct fixture *fx, step *take_step, const char *type, int line,
			 double share)
{
	const cJSON *twin = repeat(fx, take_step, true), *report = repeat(fx, take_step, false);
	const cJSON *finding = assert_first_finding(report, type);

	assert_figure(finding, "frame.line", line);
	assert_between(number(finding, "share"), share - 0.02, share + 0.02);
	assert_first_finding(twin, "gpu_bound");
	assert_length(twin, "findings", 1);
	return report;
}

/* The twin's host is as slow, and its GPU slower. */
static void prepare_batches(struct job *job, bool is_healthy)
{
	compute(job, 10, AT(3));
	launch(job, GEMM, 0, is_healthy ? 15 : 4, AT(4));
}

TEST(gpu_idle)
{
	const cJSON *report = find(fx, prepare_batches, "gpu_idle", 3, 0.6);

	assert_length(report, "findings", 1);
	assert_figure(report, "gpu.streams.0.busy_ns", 100 * 4 * MS);
	assert_figure(report, "gpu.streams.0.idle_ns", 99 * (6 + CALL_MS) * MS);
	assert_figure(report, "gpu.streams.0.kernel_gap_ns", 99 * LATENCY_MS * MS);
	assert_figure(report, "gpu.streams.0.host_wait_ns", 99 * (6 + CALL_MS - LATENCY_MS) * MS);
}

/* The twin launches as often. Its queue fills, and it never calls a function that waits. */
static void launch_often(struct job *job, bool is_healthy)
{
	double queued_ms = job->free_ms[0] - job->now_ms;

	compute(job, is_healthy ? 0.02 : 0.096, AT(5));
	call(job, GPU_KERNEL, MAX(queued_ms - 1000 * 0.1, CALL_MS), AT(5));
	execute(job, GEMM, 0, is_healthy ? 0.1 : 0.02);
}

TEST(launch_overhead)
{
	struct job job;
	const cJSON *report;

	find(fx, launch_often, "launch_overhead", 5, 0.8);
	job = begin(fx);
	while (job.now_ms < END_MS)
		launch_often(&job, true);
	report = synth_report(job.s, job.free_ms[0]);
	assert_first_finding(report, "gpu_bound");
	assert_no_finding(report, "launch_overhead");
}

static void read_each_loss(struct job *job, bool is_healthy)
{
	compute(job, 0.2, AT(6));
	launch(job, GEMM, 0, 0.3, AT(7));
	if (!is_healthy)
		await(job, AT(8) ";at::_ops::item::call@libtorch_cpu.so;at::native::fetch@libtorch_"
				 "cuda.so");
}

TEST(needless_synchronization)
{
	const cJSON *report = find(fx, read_each_loss, "synchronization", 8, 0.41);

	assert_no_finding(report, "launch_overhead");
	assert_contains(must(fx, "opscope report --table gpu_waits"),
			"at::_ops::item::call < <module> (train.py:8)");
}

static void copy_batches(struct job *job, bool is_healthy)
{
	double start_ms = job->now_ms;
	struct record *copy;

	if (is_healthy) {
		call(job, GPU_COPY, CALL_MS, AT(9));
	} else {
		call(job, GPU_COPY, MAX(job->free_ms[0] - start_ms, LATENCY_MS) + 4, AT(9));
		job->now_ms = start_ms;
	}
	copy = execute(job, "host_to_device", is_healthy, 4);
	copy->gpu_activity.work = GPU_COPY;
	copy->gpu_activity.flags = is_healthy ? 0 : GPU_IS_PAGEABLE;
	if (!is_healthy)
		job->now_ms = job->free_ms[0];
	launch(job, GEMM, 0, 6, AT(10));
}

TEST(pageable_copy)
{
	find(fx, copy_batches, "pageable_copy", 9, 0.4);
}

static void reduce_gradients(struct job *job, bool is_healthy)
{
	launch(job, GEMM, 0, 6, AT(11));
	launch(job, ALLREDUCE, is_healthy, 4, AT(12));
}

TEST(exposed_communication)
{
	const cJSON *report = find(fx, reduce_gradients, "exposed_communication", 12, 0.4);

	assert_figure(report, "gpu.exposed_communication_ns", 400 * MS);
	report = repeat(fx, reduce_gradients, true);
	assert_figure(report, "gpu.exposed_communication_ns", 0);
	assert_figure(report, "gpu.communication_ns", 167 * 4 * MS);
}

TEST(the_path_goes_through_the_gpu_only_where_the_host_waits_for_it)
{
	struct job job = begin(fx);
	const cJSON *report;

	launch(&job, GEMM, 0, 100, AT(1));
	compute(&job, 400, AT(2));
	launch(&job, GEMM, 0, 600, AT(3));
	compute(&job, 300, AT(4));
	report = end(&job);
	assert_text(report, "path.parts.0.kind", "gpu");
	assert_figure(report, "path.parts.0.frame.line", 3);
	assert_figure(report, "path.parts.0.total_ns", 600 * MS);
	assert_figure(report, "path.parts.1.frame.line", 2);
	assert_true(number(report, "path.parts.2.total_ns") < 11 * MS);
	assert_figure(report, "path.total_ns", list_total(report, "path.parts", "total_ns"));
}

TEST(lost_records_give_no_verdict_of_idling)
{
	struct job job = begin(fx);

	while (job.now_ms < END_MS)
		prepare_batches(&job, false);
	synth_cost(job.s, 500, "device_time", 0, 1);
	assert_no_finding(end(&job), "gpu_idle");
}

enum limit {
	BY_HOST,
	BY_SEEN_WAITS,
	BY_UNSEEN_WAITS,
	BY_FULL_QUEUE
};

/* Without device times: the probes see the first 150 ms, and 2,000 launches in them. */
static const cJSON *with_resting_probes(struct fixture *fx, enum limit limit)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "cuda", STATUS_PARTIAL, "probes were off");
	synth_add(s, END_MS, RECORD_REST,
		  .rest = { synth_string(s, "cuda"), synth_ns(END_MS - 150) });
	synth_add(s, 150, RECORD_CALLS,
		  .calls = { CALLS_LAUNCH, synth_string(s, GEMM), .calls = 2000,
			     .total_ns = synth_ns(limit == BY_FULL_QUEUE ? 120 : 10) });
	if (limit == BY_SEEN_WAITS)
		synth_add(s, 150, RECORD_CALLS,
			  .calls = { CALLS_SYNC, .calls = 3, .total_ns = synth_ns(90) });
	synth_run(s, 0, 400, AT(1));
	synth_run(s, 400, END_MS,
		  limit == BY_UNSEEN_WAITS
			  ? AT(2) ";cudaStreamSynchronize@libcudart.so.13;spin@libcuda.so.1"
			  : AT(1));
	return synth_report(s, END_MS);
}

TEST(a_gpu_bound_job_is_not_launch_bound_because_probes_rested)
{
	assert_first_finding(with_resting_probes(fx, BY_HOST), "launch_overhead");
	for (enum limit limit = BY_SEEN_WAITS; limit <= BY_FULL_QUEUE; limit++)
		assert_no_finding(with_resting_probes(fx, limit), "launch_overhead");
	assert_figure(row(with_resting_probes(fx, BY_UNSEEN_WAITS), "findings", "type",
			  "synchronization"),
		      "share", 0.6);
}

static void add_layer(struct synth *s, uint64_t id, uint64_t parent, const char *name)
{
	synth_add(s, 0, RECORD_LAYER,
		  .layer = { id, parent, synth_string(s, name), synth_string(s, "Module") });
}

/* One call of mm runs at once, and the other in each of nine replays of a graph. */
TEST(operators_layers_and_lines_have_their_kernels_and_those_that_graphs_replay)
{
	struct job job = begin(fx);
	struct synth *s = job.s;
	struct synth_node linear = SYNTH_NODE(s, "linear", .flags = NODE_IS_ON_DEVICE);
	struct synth_node mm = SYNTH_NODE(s, "mm", &linear, .work = WORK_FORMULA, .flops = 4e9,
					  .bytes = 1e6, .flags = NODE_IS_ON_DEVICE, .layer = 2);
	struct synth_node view = SYNTH_NODE(s, "view");
	const cJSON *report;

	add_layer(s, 1, 0, "");
	add_layer(s, 2, 1, "head");
	for (int i = 0; i < 2; i++) {
		synth_call(s, 10 * i + 1, 10 * i + 3, &mm, 0);
		synth_call(s, 10 * i, 10 * i + 4, &linear, 2);
	}
	synth_call(s, 5, 6, &view, 0);
	job.now_ms = 2;
	launch(&job, GEMM, 0, 2, AT(1));
	job.now_ms = 3.5;
	launch(&job, "bias", 0, 1, AT(1));
	synth_add(s, 12, RECORD_GPU_NODE,
		  .gpu_node = { s->tid, 5ULL << 32 | 1, synth_stack(s, AT(2)) });
	synth_add(s, 15, RECORD_GPU_GRAPH, .gpu_graph = { 6, 5 });
	job.now_ms = 20;
	for (int i = 0; i < 9; i++) {
		call(&job, GPU_GRAPH, CALL_MS, AT(3));
		execute(&job, GEMM, 0, 2)->gpu_activity.graph_node = 6ULL << 32 | 1;
		execute(&job, "older", 0, 3)->gpu_activity.graph_node = 6ULL << 32 | 2;
	}
	report = end(&job);
	assert_figure(op(report, "mm"), "device_ns", 20 * MS);
	assert_figure(op(report, "linear"), "device_ns", 21 * MS);
	assert_figure(op(report, "view"), "device_ns", 0);
	assert_figure(row(report, "gpu.operators", "name", "mm"), "gflops_per_s", 2000);
	assert_figure(row(report, "gpu.layers", "name", "head"), "device_ns", 20 * MS);
	for (int line = 3; line > 0; line--) {
		const cJSON *found = cJSON_GetArrayItem(at(report, "gpu.lines"), 3 - line);

		assert_figure(found, "frame.line", line);
		assert_figure(found, "device_ns", ((double[]){ 3, 18, 27 })[line - 1] * MS);
	}
}

/* One kernel is launched from two lines as often, and takes nine times as long from one. */
TEST(sampled_stacks_share_a_kernels_time_by_their_own_times)
{
	struct job job = begin(fx);
	const cJSON *report;

	for (int i = 0; i < 2000; i++) {
		job.period = i / 2 % 8 ? 0 : 8;
		launch(&job, GEMM, 0, i % 2 ? 0.9 : 0.1, i % 2 ? AT(1) : AT(2));
	}
	report = end(&job);
	assert_text(report, "gpu.sites_status", "estimated");
	assert_figure(report, "gpu.lines.0.frame.line", 1);
	assert_between(number(report, "gpu.lines.0.device_ns"), 880 * MS, 920 * MS);
	assert_figure(report, "gpu.device_ns", list_total(report, "gpu.lines", "device_ns"));
}

TEST(the_wait_for_the_gpu_is_of_every_function_that_waits)
{
	struct synth *s = synth_begin(fx);

	synth_source(s, "cuda", STATUS_EXACT, NULL);
	synth_add(s, 500, RECORD_CALLS,
		  .calls = { CALLS_SYNC, .name = synth_string(s, "cudaDeviceSynchronize"),
			     .calls = 1, .total_ns = synth_ns(200) });
	synth_add(s, 500, RECORD_CALLS,
		  .calls = { CALLS_SYNC, .name = synth_string(s, "cudaEventSynchronize"),
			     .calls = 1, .total_ns = synth_ns(100) });
	synth_save(s, END_MS, "opscope.ops");
	assert_contains(must(fx, "opscope report"), "The host waits 300 ms for the GPU");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_FIXTURE(gpu_idle),
		IN_FIXTURE(launch_overhead),
		IN_FIXTURE(needless_synchronization),
		IN_FIXTURE(pageable_copy),
		IN_FIXTURE(exposed_communication),
		IN_FIXTURE(the_path_goes_through_the_gpu_only_where_the_host_waits_for_it),
		IN_FIXTURE(a_gpu_bound_job_is_not_launch_bound_because_probes_rested),
		IN_FIXTURE(lost_records_give_no_verdict_of_idling),
		IN_FIXTURE(
			operators_layers_and_lines_have_their_kernels_and_those_that_graphs_replay),
		IN_FIXTURE(sampled_stacks_share_a_kernels_time_by_their_own_times),
		IN_FIXTURE(the_wait_for_the_gpu_is_of_every_function_that_waits),
	};

	return RUN_TESTS(tests);
}
