/*
 * Stands in for libcupti and for two GPUs. It is compiled against NVIDIA's headers, and writes
 * their newest records. Full buffers come back late and out of order, and the ids wrap.
 */
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>
#include <cupti_version.h>
#include <dlfcn.h>
#include <pthread.h>

#include "doubles/cuda-gpu.h"
#include "workloads/workload.h"

#define LATENCY_NS 5000
#define MAX_NODES 16
#define GRAPH_ID 7ULL
#define EXECUTABLE_ID 8ULL
#define MAX_IDS 1024

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif

struct buffer {
	uint8_t *bytes;
	size_t size_bytes, used_bytes;
	uint64_t end_ns; /* of its last work */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc subscriber;
static bool has_callback[CUPTI_CB_DOMAIN_SIZE][MAX_IDS], has_kind[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc read_clock;
static struct buffer filling, held;
static size_t dropped, drops_to_come;
static _Atomic uint32_t last_correlation = UINT32_MAX - 50;
static uint64_t free_ns[GPU_STREAMS];

static bool is_capturing;
static int node_count;
static struct node {
	const char *name;
	uint64_t duration_ns;
} nodes[MAX_NODES];

static uint64_t now_ns(void)
{
	struct timespec now;

	if (read_clock)
		return read_clock();
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void give_back(struct buffer *buffer)
{
	if (buffer->bytes)
		complete(NULL, 0, buffer->bytes, buffer->size_bytes, buffer->used_bytes);
	*buffer = (struct buffer){};
}

static size_t size_of(const CUpti_Activity *record)
{
	switch (record->kind) {
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return sizeof(CUpti_ActivityMemcpy6);
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return sizeof(CUpti_ActivityMemcpyPtoP4);
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return sizeof(CUpti_ActivityMemset4);
	default:
		return sizeof(kernel_record);
	}
}

static void add_record(const void *bytes, uint64_t end_ns)
{
	size_t size_bytes = size_of(bytes), max_records;

	if (!has_kind[((const CUpti_Activity *)bytes)->kind])
		return;
	if (drops_to_come) {
		drops_to_come--;
		dropped++;
		return;
	}
	if (filling.used_bytes + size_bytes > filling.size_bytes) {
		if (held.bytes) {
			give_back(&filling);
			give_back(&held);
		}
		held = filling;
		filling = (struct buffer){};
		request(&filling.bytes, &filling.size_bytes, &max_records);
	}
	memcpy(filling.bytes + filling.used_bytes, bytes, size_bytes);
	filling.used_bytes += size_bytes;
	filling.end_ns = end_ns > filling.end_ns ? end_ns : filling.end_ns;
}

static uint64_t schedule(int stream, uint64_t duration_ns)
{
	uint64_t ready_ns = now_ns() + LATENCY_NS;

	free_ns[stream] = (ready_ns > free_ns[stream] ? ready_ns : free_ns[stream]) + duration_ns;
	return free_ns[stream] - duration_ns;
}

#define RUN(type, stream, duration_ns, ...)                     \
	do {                                                    \
		type record_ = { __VA_ARGS__ };                 \
		pthread_mutex_lock(&lock);                      \
		record_.start = schedule(stream, duration_ns);  \
		record_.end = record_.start + (duration_ns);    \
		record_.deviceId = (stream) == GPU_STREAMS - 1; \
		record_.streamId = 10 + (stream);               \
		add_record(&record_, record_.end);              \
		pthread_mutex_unlock(&lock);                    \
	} while (0)

struct call {
	uint32_t runtime_id, driver_id;
	const char *kernel;
	int result;
	uint32_t correlation;
};

static void tell(CUpti_CallbackDomain domain, uint32_t id, const void *data)
{
	CUpti_CallbackFunc callback = subscriber;

	if (callback && has_callback[domain][id])
		callback(NULL, domain, id, data);
}

static void tell_of_call(struct call *call, CUpti_ApiCallbackSite site)
{
	CUpti_CallbackData data = { .callbackSite = site,
				    .functionReturnValue = &call->result,
				    .symbolName = call->kernel };

	if (site == CUPTI_API_ENTER)
		call->correlation = ++last_correlation;
	data.correlationId = call->correlation;
	if (site == CUPTI_API_ENTER)
		tell(CUPTI_CB_DOMAIN_RUNTIME_API, call->runtime_id, &data);
	tell(CUPTI_CB_DOMAIN_DRIVER_API, call->driver_id, &data);
	if (site == CUPTI_API_EXIT)
		tell(CUPTI_CB_DOMAIN_RUNTIME_API, call->runtime_id, &data);
}

static void tell_of_graph(uint32_t id, CUpti_GraphData graph)
{
	tell(CUPTI_CB_DOMAIN_RESOURCE, id, &(CUpti_ResourceData){ .resourceDescriptor = &graph });
}

#define CALLS(X)                                               \
	X(LAUNCH, cudaLaunchKernel_v7000, cuLaunchKernel)      \
	X(REPLAY, cudaGraphLaunch_v10000, cuGraphLaunch)       \
	X(COPY, cudaMemcpyAsync_v3020, cuMemcpyHtoDAsync_v2)   \
	X(SET, cudaMemsetAsync_v3020, cuMemsetD8Async)         \
	X(WAIT, cudaDeviceSynchronize_v3020, cuCtxSynchronize) \
	X(OTHER, cudaLaunchHostFunc_v10000, cuLaunchHostFunc)
#define AS_CALL(name, runtime, driver)                                               \
	__attribute__((unused)) static const struct call name = {                    \
		CUPTI_RUNTIME_TRACE_CBID_##runtime, CUPTI_DRIVER_TRACE_CBID_##driver \
	};
#define AS_NAMES(name, runtime, driver)                     \
	[0][CUPTI_RUNTIME_TRACE_CBID_##runtime] = #runtime, \
	[1][CUPTI_DRIVER_TRACE_CBID_##driver] = #driver,

CALLS(AS_CALL)

static const char *const call_names[2][MAX_IDS] = { CALLS(AS_NAMES) };

static struct call begin(struct call call, const char *kernel)
{
	call.kernel = kernel;
	tell_of_call(&call, CUPTI_API_ENTER);
	return call;
}

static void sleep_until(uint64_t time_ns)
{
	for (uint64_t at_ns; (at_ns = now_ns()) < time_ns;)
		usleep((time_ns - at_ns) / 1000);
}

void gpu_start(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;

	if (path && (!library || ((int (*)(void))dlsym(library, "InitializeInjection"))() != 1))
		abort();
	if (library)
		dlclose(library);
}

void gpu_launch(const char *name, int stream, uint64_t duration_ns)
{
	struct call call = begin(LAUNCH, name);

	if (is_capturing) {
		nodes[node_count] = (struct node){ name, duration_ns };
		tell_of_graph(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
			      (CUpti_GraphData){ .node = (CUgraphNode)&nodes[node_count++] });
	} else {
		RUN(kernel_record, stream, duration_ns,
		    .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name,
		    .correlationId = call.correlation);
	}
	tell_of_call(&call, CUPTI_API_EXIT);
}

void gpu_fail_to_launch(void)
{
	struct call call = begin(LAUNCH, NULL);

	call.result = CUDA_ERROR_INVALID_VALUE;
	tell_of_call(&call, CUPTI_API_EXIT);
}

void gpu_copy(uint64_t bytes, bool is_pageable, uint64_t duration_ns)
{
	struct call call = begin(COPY, NULL);

	RUN(CUpti_ActivityMemcpy6, 0, duration_ns, .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
	    .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
	    .srcKind = is_pageable ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
				   : CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
	    .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, .bytes = bytes,
	    .correlationId = call.correlation);
	if (is_pageable)
		sleep_until(free_ns[0]);
	tell_of_call(&call, CUPTI_API_EXIT);
}

void gpu_copy_to_peer(uint64_t bytes, uint64_t duration_ns)
{
	struct call call = begin(COPY, NULL);

	RUN(CUpti_ActivityMemcpyPtoP4, 0, duration_ns, .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
	    .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .bytes = bytes,
	    .correlationId = call.correlation);
	tell_of_call(&call, CUPTI_API_EXIT);
}

void gpu_set(uint64_t bytes, uint64_t duration_ns)
{
	struct call call = begin(SET, NULL);

	RUN(CUpti_ActivityMemset4, 0, duration_ns, .kind = CUPTI_ACTIVITY_KIND_MEMSET,
	    .value = 0x01010101, .bytes = bytes, .correlationId = call.correlation);
	tell_of_call(&call, CUPTI_API_EXIT);
}

void gpu_wait(void)
{
	struct call call = begin(WAIT, NULL);

	for (int stream = 0; stream < GPU_STREAMS; stream++)
		sleep_until(free_ns[stream]);
	tell_of_call(&call, CUPTI_API_EXIT);
}

void gpu_begin_capture(void)
{
	is_capturing = true;
}

void gpu_end_capture(void)
{
	is_capturing = false;
	tell_of_graph(
		CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED,
		(CUpti_GraphData){ .graph = (CUgraph)nodes, .graphExec = (CUgraphExec)nodes });
}

void gpu_replay(void)
{
	struct call call = begin(REPLAY, NULL);

	for (int i = 0; i < node_count; i++)
		RUN(kernel_record, 0, nodes[i].duration_ns,
		    .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = nodes[i].name,
		    .correlationId = call.correlation, .graphNodeId = EXECUTABLE_ID << 32 | i);
	tell_of_call(&call, CUPTI_API_EXIT);
}

void gpu_drop(int launches)
{
	drops_to_come = launches;
}

static void ignore_call(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *data)
{
}

static void lend(uint8_t **bytes, size_t *size_bytes, size_t *max_records)
{
	*bytes = malloc(*size_bytes = 4096);
}

static void discard(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size_bytes,
		    size_t used_bytes)
{
	free(bytes);
}

void gpu_start_profiler(bool subscribes)
{
	if (subscribes)
		subscriber = ignore_call;
	cuptiActivityRegisterCallbacks(lend, discard);
	cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

int gpu_state(void)
{
	return (subscriber != NULL) + 2 * has_kind[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
}

/* The headers declare the rest, so the compiler checks each one's arguments. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
			   void *context)
{
	if (subscriber)
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	*handle = (CUpti_SubscriberHandle)&subscriber;
	subscriber = callback;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
	subscriber = NULL;
	memset(has_callback, 0, sizeof(has_callback));
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle handle,
				CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	has_callback[domain][id] = is_on;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
	*name = id < MAX_IDS ? call_names[domain == CUPTI_CB_DOMAIN_DRIVER_API][id] : NULL;
	return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t *id)
{
	*id = GRAPH_ID;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphExecId(CUgraphExec executable, uint32_t *id)
{
	*id = EXECUTABLE_ID;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id)
{
	*id = GRAPH_ID << 32 | ((struct node *)node - nodes);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
	read_clock = clock;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requests,
					   CUpti_BuffersCallbackCompleteFunc completes)
{
	pthread_mutex_lock(&lock);
	request = requests;
	complete = completes;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	has_kind[kind] = true;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	has_kind[kind] = false;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
	pthread_mutex_lock(&lock);
	if (flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || filling.end_ns <= now_ns())
		give_back(&filling);
	give_back(&held);
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t used_bytes, CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + size_of(*record) : bytes;

	*record = (CUpti_Activity *)next;
	return next < bytes + used_bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
	*count = dropped;
	dropped = 0;
	return CUPTI_SUCCESS;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
