/*
 * A job of three seconds that has something for every part of a report. Two ranks train for 20
 * steps, of which one is slowed by the garbage collector, and a third process generates tokens.
 */
#include "device_ring.h"
#include "file_type.h"
#include "support/synthetic.h"

#define STEPS 20
#define SLOW_STEP 13
#define FIRST_STEP_MS 400
#define END_MS 3000
#define WINDOWS 1 /* the id of their scale */

#define SITE "/venv/lib/python3.11/site-packages/"
#define MAIN "Py_RunMain@python;<module>@/app/train.py:90;"
#define STEP MAIN "_PyEval_EvalFrameDefault@python;train_step@/app/train.py:41;"
#define FORWARD                                                                        \
	STEP "Model.forward@/app/model.py:17;Linear.forward@" SITE "torch/nn/modules/" \
	     "linear.py:125;"
#define ADDMM \
	FORWARD "at::_ops::linear::call@libtorch_cpu.so;at::_ops::addmm::call@libtorch_cpu.so;"
#define ALLOCATE "c10::alloc_cpu@libc10.so"

struct model {
	uint64_t net; /* the id of its layer */
	struct synth_node step, linear, addmm, relu, backward, mm, add, checkpoint, loss;
};

static void describe_session(struct synth *s)
{
	s->id = "00000000-0000-4000-8000-000000000017";
	s->command = "python train.py --epochs 1";
	synth_property(s, PROPERTY_HOST, "kernel", "6.12.0-amd64");
	synth_property(s, PROPERTY_HOST, "architecture", "x86_64");
	synth_property(s, PROPERTY_HOST, "cpu_model", "Example CPU");
	synth_property(s, PROPERTY_HOST, "cpus", "4");
	synth_property(s, PROPERTY_HOST, "memory_bytes", "17179869184");
	synth_property(s, PROPERTY_CONFIG, "target", "command");
	synth_property(s, PROPERTY_CONFIG, "step", "train_step");
	synth_property(s, PROPERTY_CONFIG, "budget_percent", "5");
	synth_property(s, PROPERTY_CONFIG, "pressure_of", "host");
	synth_peaks(s, 100, 20);
	synth_source(s, "collectives", STATUS_EXACT, NULL);
	synth_source(s, "cuda", STATUS_EXACT, NULL);
	synth_source(s, "device", STATUS_EXACT, NULL);
	synth_source(s, "gpu", STATUS_EXACT, NULL);
	synth_source(s, "nvml", STATUS_ESTIMATED, "polled");
	synth_source(s, "rapl", STATUS_EXACT, NULL);
	synth_source(s, "counters", STATUS_EXACT, NULL);
	synth_source(s, "objects", STATUS_ESTIMATED, "read while the program ran");
	synth_source(s, "layers", STATUS_ESTIMATED, "sampled");
	synth_source(s, "pages", STATUS_ESTIMATED, "sampled faults");
	synth_source(s, "shared_memory", STATUS_ESTIMATED, "polled");
	synth_source(s, "usage", STATUS_ESTIMATED, "sampled");
	synth_source(s, "io", STATUS_PARTIAL, "reads through io_uring are not counted");
	synth_source(s, "misses", STATUS_UNAVAILABLE, "no PMU here samples loads");
	synth_source(s, "custom", STATUS_OFF, "--custom off");
	synth_operator_function(s, "at::_ops::linear::call", "aten::linear");
	synth_operator_function(s, "at::_ops::addmm::call", "aten::addmm");
	synth_operator_function(s, "at::_ops::relu::call", "aten::relu");
	synth_operator_function(s, "at::_ops::mm::call", "aten::mm");
}

/* aten::add is counted in windows that see a quarter of its calls, so it is estimated. */
static void define_model(struct synth *s, struct model *model)
{
	uint64_t net = 100 * s->process, head = net + 1;

	synth_add(s, 0, RECORD_LAYER,
		  .layer = { net, 0, 0, synth_string(s, "Model"), 1 + 5 * MIB });
	synth_add(s, 0, RECORD_LAYER,
		  .layer = { head, net, synth_string(s, "head"), synth_string(s, "Linear"),
			     1 + 4 * MIB });
	synth_add(s, 1, RECORD_SHARED_MEMORY, .shared_memory = { 8 * MIB, 0 });
	synth_add(s, 1, RECORD_COPY,
		  .copy = { synth_stack(s, STEP "log_metrics@/app/train.py:30"), 2 * MIB });
	model->net = net;
	model->step = SYNTH_NODE(s, "train_step", .kind = OP_SCOPE);
	model->linear = SYNTH_NODE(s, "aten::linear", &model->step, .work = WORK_DELEGATES,
				   .layer = head, .shape = "f32[1024,1024] f32[1024,1024]");
	model->addmm = SYNTH_NODE(s, "aten::addmm", &model->linear, .work = WORK_FORMULA,
				  .shape = "f32[1024] f32[1024,1024] f32[1024,1024]", .layer = head,
				  .flops = 1ULL << 31, .bytes = 12 * MIB);
	model->relu = SYNTH_NODE(s, "aten::relu", &model->step, .work = WORK_FORMULA,
				 .shape = "f32[4096,2048]", .layer = net, .flops = 1 << 23,
				 .bytes = 64 * MIB);
	model->backward =
		SYNTH_NODE(s, "autograd::engine::evaluate_function: AddmmBackward0", &model->step,
			   OP_AUTOGRAD, .label = "AddmmBackward0", .layer = head);
	model->mm = SYNTH_NODE(s, "aten::mm", &model->backward, .work = WORK_FORMULA,
			       .shape = "f32[1024,1024] f32[1024,512]", .layer = head,
			       .flops = 1 << 30, .bytes = 8 * MIB);
	model->add = SYNTH_NODE(s, "aten::add", &model->step, .work = WORK_FORMULA,
				.shape = "f32[256] f32[256]", .flops = 256, .bytes = 3072,
				.scale = WINDOWS, .flags = NODE_IS_IN_WINDOW);
	model->checkpoint = SYNTH_NODE(s, "checkpoint", .kind = OP_INSTANT);
	model->loss = SYNTH_NODE(s, "loss", .kind = OP_COUNTER);
	synth_add(s, END_MS, RECORD_OP_SCALE, .scale = { WINDOWS, STEPS, STEPS / 4 });
}

/* Each step keeps its loss, which is the leak, and frees the rest. */
static double train(struct synth *s, const struct model *model, int step, double at_ms)
{
	double gc_ms = step == SLOW_STEP ? 60 : 0, end_ms = at_ms + 100 + step % 3 + gc_ms;
	double loss = 1.0 / (1 << step / 5);
	struct record *record;

	synth_block(s, at_ms, at_ms + 25, WAIT_PIPE,
		    STEP "_next_data@" SITE "torch/utils/data/dataloader.py:1448;read@libc.so.6");
	synth_wait_for_cpu(s, at_ms + 25, at_ms + 27);
	s->layer = model->net + 1;
	synth_run(s, at_ms + 27, at_ms + 58, ADDMM "sgemm_kernel@libtorch_cpu.so");
	s->layer = model->net;
	synth_call(s, at_ms + 27.5, at_ms + 57.5, &model->addmm, 0);
	synth_call(s, at_ms + 27, at_ms + 58, &model->linear, 30);
	synth_run(s, at_ms + 58, at_ms + 63,
		  STEP "Model.forward@/app/model.py:18;at::_ops::relu::call@libtorch_cpu.so");
	s->layer = 0;
	synth_call(s, at_ms + 58, at_ms + 63, &model->relu, 0);
	synth_run(s, at_ms + 63, at_ms + 85,
		  STEP "torch::autograd::Engine::execute@libtorch_cpu.so;at::_ops::mm::call@"
		       "libtorch_cpu.so;sgemm_kernel@libtorch_cpu.so");
	synth_call(s, at_ms + 64, at_ms + 84, &model->mm, 0);
	synth_call(s, at_ms + 63, at_ms + 85, &model->backward, 20);
	synth_block(s, at_ms + 85, at_ms + 90, WAIT_NETWORK,
		    STEP "all_reduce@/app/train.py:22;recv@libc.so.6");
	s->task = synth_string(s, "metrics");
	synth_run(s, at_ms + 90, end_ms, STEP "log_metrics@/app/train.py:30");
	s->task = 0;
	if (step % 4 == 0)
		synth_calls(s, end_ms, &model->add, 10, 0.01, 0);
	if (gc_ms)
		synth_add(s, end_ms - 1, RECORD_COLLECTION,
			  .collection = { s->tid, 2, synth_ns(gc_ms) });
	synth_call(s, at_ms, end_ms, &model->step, step % 4 == 0 ? 58.1 : 58);
	synth_call(s, end_ms, end_ms, &model->loss, 0);
	record = vec_last(&s->records);
	memcpy(&record->span.self_ns, &loss, sizeof(loss));

	synth_allocate(s, at_ms + 30, at_ms + 84, POOL_TENSOR, 4 * MIB, ADDMM ALLOCATE);
	synth_allocate(s, at_ms + 92, SYNTH_NEVER_FREED, POOL_TENSOR, 2 * MIB,
		       STEP "log_metrics@/app/train.py:31;" ALLOCATE);
	synth_allocate(s, at_ms + 93, at_ms + 93.5, POOL_HEAP, 600,
		       STEP "log_metrics@/app/train.py:30");
	synth_resident(s, end_ms, (202 + 2ULL * step) * MIB);
	return end_ms;
}

static void add_census(struct synth *s, double at_ms)
{
	uint32_t module = synth_string(s, "__main__"), tensor = synth_string(s, "Parameter");

	synth_add(s, at_ms, RECORD_CENSUS,
		  .census = { .bytes = 97 * MIB, .objects = 9000, .anonymous_bytes = 180 * MIB });
	synth_add(s, at_ms, RECORD_HOLDER, .holder = { module, .bytes = 96 * MIB, .objects = 40 });
	synth_add(s, at_ms, RECORD_HOLDER,
		  .holder = { synth_string(s, "__main__.model"), module, synth_string(s, "Model"),
			      tensor, 96 * MIB, 38 });
	synth_add(s, at_ms, RECORD_OBJECT_TYPE, .object_type = { tensor, 96 * MIB, 4 });
}

static double add_rank(struct synth *s, uint32_t rank)
{
	struct record *identity =
		rank ? synth_process(s, 0, 100 + 100 * rank, "python") : vec_last(&s->records);
	double at_ms = FIRST_STEP_MS;
	struct synth_member member = { rank, 2 };
	struct model model;

	synth_thread(s, s->tid, "python");
	identity->identity.name = s->thread_name;
	identity->identity.command = synth_string(s, "python train.py --epochs 1");
	identity->identity.rank = rank + 1;
	define_model(s, &model);
	synth_run(s, 0, 300,
		  MAIN "_find_and_load@<frozen importlib._bootstrap>:1178;dlopen@libc.so.6");
	synth_block(s, 300, FIRST_STEP_MS, WAIT_DISK, MAIN "load@/app/train.py:12;read@libc.so.6");
	synth_allocate(s, 310, SYNTH_NEVER_FREED, POOL_TENSOR, 96 * MIB,
		       MAIN "Model.__init__@/app/model.py:9;" ALLOCATE);
	synth_resident(s, FIRST_STEP_MS, 200 * MIB);
	for (int step = 0; step < STEPS; step++) {
		synth_allreduce(s, at_ms + 85 + (rank && step == 0), at_ms + 90, &member);
		at_ms = train(s, &model, step, at_ms);
	}
	synth_call(s, at_ms, at_ms, &model.checkpoint, 0);
	synth_add(s, at_ms, RECORD_LAYOUT,
		  .layout = { .anonymous_bytes = 180 * MIB,
			      .file_bytes = 56 * MIB,
			      .shared_bytes = 4 * MIB,
			      .stack_bytes = MIB,
			      .reserved_bytes = 900 * MIB,
			      .mapped_file_bytes = 400 * MIB,
			      .survey = SURVEY_CHUNKS,
			      .heap_live_bytes = 140 * MIB,
			      .heap_free_bytes = 20 * MIB });
	add_census(s, at_ms);
	return at_ms;
}

static void add_helper_threads(struct synth *s)
{
	struct record *wait;

	synth_thread(s, 101, "logger");
	wait = synth_block(s, 500, 700, WAIT_LOCK,
			   "start_thread@libc.so.6;flush_log;pthread_mutex_lock@libc.so.6");
	wait->wait.lock = 1;
	wait[-1].state.waker_process = s->process;
	wait[-1].state.waker_tid = 100;
	synth_run(s, 700, 720, "[incomplete];write@libc.so.6;vfs_write@[kernel]");
	synth_block(s, 720, 2400, WAIT_LOCK,
		    "start_thread@libc.so.6;await_work;pthread_cond_wait@libc.so.6");
	synth_thread(s, 102, "omp_worker");
	synth_run(s, 400, 500,
		  "start_thread@libc.so.6;gomp_thread_start@libgomp.so.1;gomp_barrier_wait_end@"
		  "libgomp.so.1");
}

/* Writes the totals, and the same calls again under their stack if they have one. */
static void add_calls(struct synth *s, struct record record, const char *stack)
{
	record.type = RECORD_CALLS;
	record.calls.max_ns = 2 * record.calls.total_ns / record.calls.calls;
	synth_add_record(s, 2000, record);
	if (stack) {
		record.calls.stack = synth_stack(s, stack);
		synth_add_record(s, 2000, record);
	}
}

#define ADD_CALLS(s, stack, kind, subject, name, ...)                                 \
	add_calls(s,                                                                  \
		  (struct record){ .calls = { kind, synth_string(s, subject),         \
					      synth_string(s, name), __VA_ARGS__ } }, \
		  stack)

static void add_devices(struct synth *s)
{
	ADD_CALLS(s, NULL, CALLS_FILE, "/data/weights.bin", "read", FILE_TYPE_REGULAR, .calls = 96,
		  .total_ns = synth_ns(100), .bytes = 96 * MIB);
	ADD_CALLS(s, NULL, CALLS_FILE, "/var/log/train, \"rank 0\".log", "write", FILE_TYPE_REGULAR,
		  .calls = 20, .errors = 1, .total_ns = synth_ns(20), .bytes = 1900);
	ADD_CALLS(s, NULL, CALLS_FILE, "tcp 10.0.0.2:29500", "read", FILE_TYPE_SOCKET, .calls = 20,
		  .total_ns = synth_ns(100), .bytes = 80 * MIB);
	ADD_CALLS(s, ADDMM "cudaLaunchKernel@libcudart.so", CALLS_LAUNCH, "gemm_128x64", NULL,
		  .calls = 40, .total_ns = synth_ns(0.4));
	ADD_CALLS(s, STEP "cudaMemcpy@libcudart.so", CALLS_COPY, "host_to_device", NULL,
		  .variant = 21, .calls = 20, .total_ns = synth_ns(8), .bytes = 20 * MIB);
	ADD_CALLS(s, STEP "log_metrics@/app/train.py:30;cudaStreamSynchronize@libcudart.so",
		  CALLS_SYNC, NULL, "cudaStreamSynchronize", .calls = 20, .total_ns = synth_ns(40));
	ADD_CALLS(s, NULL, CALLS_MEMORY, NULL, "cudaMalloc", .calls = 2, .total_ns = synth_ns(1),
		  .bytes = 128 * MIB);
	ADD_CALLS(s, NULL, CALLS_BLAS, "1024x1024x1024", "cublasSgemm_v2", .calls = 20,
		  .total_ns = synth_ns(0.6), .flops = 20ULL << 31);
	ADD_CALLS(s, NULL, CALLS_COLLECTIVE, NULL, "ncclAllReduce", .calls = 20,
		  .total_ns = synth_ns(2), .bytes = 80 * MIB);
	ADD_CALLS(s, NULL, CALLS_IOCTL, "/dev/nvidiactl", "NV_ESC_RM_CONTROL", .calls = 50,
		  .errors = 2, .total_ns = synth_ns(3));
	ADD_CALLS(s, NULL, CALLS_FENCE_WAIT, "amdgpu", NULL, .calls = 4, .total_ns = synth_ns(2));
	synth_allocate(s, 320, SYNTH_NEVER_FREED, POOL_DEVICE, 128 * MIB,
		       MAIN "load@/app/train.py:14;cudaMalloc@libcudart.so");
	synth_allocate(s, 330, 2400, POOL_HEAP, 32 * MIB, MAIN "load@/app/train.py:13");
	synth_add(s, 2400, RECORD_USAGE,
		  .usage = { .pool = POOL_HEAP,
			     .stack = synth_stack(s, MAIN "load@/app/train.py:13"),
			     .size_bytes = 32 * MIB,
			     .age_ns = synth_ns(2070),
			     .evidence = EVIDENCE_RESIDENCY,
			     .touched_bytes = 24 * MIB });
}

/* One kernel within a layer, a wait for it, and a tensor that leaves no room for another. */
static void add_device_side(struct synth *s)
{
	uint32_t launching = synth_stack(s, ADDMM "launch_gemm@libtorch_cuda.so");

	synth_source(s, "device_time", STATUS_EXACT, NULL);
	synth_source(s, "device_tensor", STATUS_EXACT, NULL);
	synth_property(s, PROPERTY_CONFIG, "device_time", "on");
	synth_add(s, 2000, RECORD_GPU_DEVICE,
		  .gpu_device = { 0, synth_string(s, "A100"), 108, 1410000, 1593000, 5120, 80 });
	synth_add(s, 2000, RECORD_GPU_CALL, .gpu_call = { s->tid, GPU_KERNEL, 1, 4000 });
	synth_add(s, 2000, RECORD_GPU_STACK, .gpu_stack = { 1, launching, 1, 1 });
	synth_add(s, 2001, RECORD_GPU_ACTIVITY,
		  .gpu_activity = { GPU_KERNEL, synth_string(s, "gemm_128x64"), 0, 7, 1,
				    synth_ns(0.9) });
	synth_add(s, 2001.1, RECORD_GPU_CALL, .gpu_call = { s->tid, GPU_WAIT, 2, synth_ns(1) });
	synth_add(s, 2001.1, RECORD_GPU_STACK,
		  .gpu_stack = { 2, synth_stack(s, STEP "log_metrics@/app/train.py:30"), 1 });
	synth_add(s, 2000, RECORD_ALLOC,
		  .block = { s->tid, launching, MIB / 2, .pool = POOL_DEVICE_TENSOR, .layer = 1 });
	synth_add(s, 2002, RECORD_DEVICE_FULL,
		  .device_full = { 0, launching, MIB / 4, MIB / 2, 2 * MIB });
	synth_add(s, 2002, RECORD_DEVICE_HOLDER, .device_holder = { launching, MIB / 2, 1 });
	synth_add(s, 2002, RECORD_DEVICE_LEVELS, .device_levels = { 0, MIB / 2, MIB / 2, 2 * MIB });
}

/* A prompt of 32 tokens, and then 10 tokens one by one. One call of the tokenizer never returns. */
static void add_generator(struct synth *s)
{
	struct synth_node prompt, token, graphs[2], tokenize;

	synth_process(s, 0, 300, "llama-cli")->identity.container =
		synth_string(s, "c0ffee0123456789c0ffee0123456789c0ffee0123456789c0ffee0123456789");
	prompt = SYNTH_NODE(s, "llama_decode", .kind = OP_FUNCTION, .shape = "32 tokens",
			    .tokens = 32);
	token = SYNTH_NODE(s, "llama_decode", .kind = OP_FUNCTION, .shape = "1 token", .tokens = 1);
	graphs[0] = SYNTH_NODE(s, "ggml_graph_compute", &prompt, OP_FUNCTION);
	graphs[1] = SYNTH_NODE(s, "ggml_graph_compute", &token, OP_FUNCTION);
	tokenize = SYNTH_NODE(s, "llama_tokenize", .kind = OP_FUNCTION);
	synth_resident(s, 0, 64 * MIB);
	synth_call(s, 90, 92, &tokenize, 0);
	synth_add(s, 1000, RECORD_NODE_TOTALS, .node_totals = { tokenize.id, .calls = 1 });
	synth_call(s, 101, 179, &graphs[0], 0);
	synth_call(s, 100, 180, &prompt, 78);
	for (int at_ms = 200; at_ms < 400; at_ms += 20) {
		synth_call(s, at_ms + 1, at_ms + 19, &graphs[1], 0);
		synth_call(s, at_ms, at_ms + 20, &token, 18);
	}
	synth_run(s, 90, 400, "main;llama_decode@libllama.so;ggml_vec_dot_q4_0@libggml-cpu.so");
	synth_allocate(s, 95, SYNTH_NEVER_FREED, POOL_RESIDENT, 48 * MIB, "main;load_vocabulary");
	synth_block(s, 400, END_MS, WAIT_SLEEP, "main;clock_nanosleep@libc.so.6");
}

static void add_reading(struct synth *s, enum quantity quantity, const char *subject,
			uint64_t value)
{
	synth_add(s, END_MS, RECORD_READING,
		  .reading = { quantity, synth_string(s, subject), value,
			       quantity < QUANTITY_LEVELS ? synth_ns(END_MS) : 0 });
}

static void add_host_totals(struct synth *s)
{
	s->process = 0;
	add_reading(s, QUANTITY_COUNT, "cycles", 12000000000);
	add_reading(s, QUANTITY_COUNT, "instructions", 18000000000);
	add_reading(s, QUANTITY_CPU_MICROJOULES, "package-0", 120000000);
	add_reading(s, QUANTITY_GPU_MICROJOULES, "0", 450000000);
	add_reading(s, QUANTITY_GPU_BUSY_PERCENT, "0", 35);
	add_reading(s, QUANTITY_GPU_USED_BYTES, "0", 640 * MIB);
	add_reading(s, QUANTITY_SOME_STALLED_NS, "cpu", synth_ns(90));
	add_reading(s, QUANTITY_SOME_STALLED_NS, "memory", synth_ns(3));
	add_reading(s, QUANTITY_THROTTLED_NS, "/job", synth_ns(12));
	add_reading(s, QUANTITY_THROTTLED_PERIODS, "/job", 3);
	synth_cost(s, END_MS, "ops", 30, 0);
	synth_cost(s, END_MS, "cpu", 6, 2);
}

void synth_save_example(struct fixture *fx, const char *path)
{
	struct synth *s = synth_begin(fx);
	double end_ms = add_rank(s, 0);

	add_devices(s);
	add_device_side(s);
	add_helper_threads(s);
	synth_exit(s, end_ms + 10);
	synth_exit(s, add_rank(s, 1) + 10);
	add_generator(s);
	describe_session(s);
	add_host_totals(s);
	synth_save(s, END_MS, path);
}
