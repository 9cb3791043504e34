#include "sources/gpu/cuda_calls.h"

#include <assert.h>

#define TO_DEVICE "host_to_device"
#define TO_HOST "device_to_host"
#define ON_DEVICE "device_to_device"
#define UNSPECIFIED "unspecified"
#define SET "set"

#define DRIVER_COPY(name, way, ...)                                         \
	{                                                                   \
		name, ROLE_COPY, .size = 3, .direction = (way), __VA_ARGS__ \
	}
#define UNSIZED_COPY(name, ...)                                        \
	{                                                              \
		name, ROLE_COPY, .direction = UNSPECIFIED, __VA_ARGS__ \
	}
#define DRIVER_COPY_2D(name, ...)                                                             \
	UNSIZED_COPY(name, .size = EXTRA, .factor = NEXT_EXTRA, .extra = 1, .extra_word = 14, \
		     __VA_ARGS__)
/* The stream is this argument, which is past those in registers. */
#define STREAM_ON_STACK(argument) .stream = EXTRA, .extra = (argument)
#define STREAM_IN_CONFIG .stream = EXTRA, .extra = 1, .extra_word = 4
/* Each of NCCL's collectives has a second form, with one more argument at the end. */
#define COLLECTIVE(name, ...)                                                       \
	{ name, ROLE_COLLECTIVE, .size = 3, .factor = 4, __VA_ARGS__ },             \
	{                                                                           \
		name "Config", ROLE_COLLECTIVE, .size = 3, .factor = 4, __VA_ARGS__ \
	}

/* Each function also has a name with _ptsz or _ptds, for the per-thread default stream. */
static const struct cuda_entry entries[] = {
	{ "cuLaunchKernel", ROLE_LAUNCH, .subject = 1, STREAM_ON_STACK(9) },
	{ "cuLaunchCooperativeKernel", ROLE_LAUNCH, .subject = 1, STREAM_ON_STACK(9) },
	{ "cuLaunchKernelEx", ROLE_LAUNCH, .subject = 2, STREAM_IN_CONFIG },
	{ "cuGraphLaunch", ROLE_LAUNCH, .stream = 2 },
	/* Each dim3 takes two registers. */
	{ "cudaLaunchKernel", ROLE_LAUNCH, .subject = 1, STREAM_ON_STACK(8) },
	{ "cudaLaunchCooperativeKernel", ROLE_LAUNCH, .subject = 1, STREAM_ON_STACK(8) },
	{ "cudaLaunchKernelExC", ROLE_LAUNCH, .subject = 2, STREAM_IN_CONFIG },
	{ "cudaGraphLaunch", ROLE_LAUNCH, .stream = 2 },
	{ "cuStreamBeginCapture_v2", ROLE_BEGIN_CAPTURE, .stream = 1 },
	{ "cuStreamBeginCaptureToGraph", ROLE_BEGIN_CAPTURE, .stream = 1 },
	{ "cudaStreamBeginCapture", ROLE_BEGIN_CAPTURE, .stream = 1 },
	{ "cudaStreamBeginCaptureToGraph", ROLE_BEGIN_CAPTURE, .stream = 1 },
	{ "cuStreamEndCapture", ROLE_END_CAPTURE, .stream = 1 },
	{ "cudaStreamEndCapture", ROLE_END_CAPTURE, .stream = 1 },
	{ "cuEventRecord", ROLE_RECORD_EVENT, .subject = 1, .stream = 2 },
	{ "cuEventRecordWithFlags", ROLE_RECORD_EVENT, .subject = 1, .stream = 2 },
	{ "cuStreamWaitEvent", ROLE_WAIT_EVENT, .subject = 2, .stream = 1 },

	DRIVER_COPY("cuMemcpyHtoD_v2", TO_DEVICE),
	DRIVER_COPY("cuMemcpyHtoDAsync_v2", TO_DEVICE, .stream = 4),
	DRIVER_COPY("cuMemcpyDtoH_v2", TO_HOST),
	DRIVER_COPY("cuMemcpyDtoHAsync_v2", TO_HOST, .stream = 4),
	DRIVER_COPY("cuMemcpyDtoD_v2", ON_DEVICE),
	DRIVER_COPY("cuMemcpyDtoDAsync_v2", ON_DEVICE, .stream = 4),
	DRIVER_COPY("cuMemcpy", UNSPECIFIED),
	DRIVER_COPY("cuMemcpyAsync", UNSPECIFIED, .stream = 4),
	{ "cuMemcpyPeer", ROLE_COPY, .size = 5, .direction = ON_DEVICE },
	{ "cuMemcpyPeerAsync", ROLE_COPY, .size = 5, .stream = 6, .direction = ON_DEVICE },
	DRIVER_COPY_2D("cuMemcpy2D_v2"),
	DRIVER_COPY_2D("cuMemcpy2DUnaligned_v2"),
	DRIVER_COPY_2D("cuMemcpy2DAsync_v2", .stream = 2),
	UNSIZED_COPY("cuMemcpy3D_v2"),
	UNSIZED_COPY("cuMemcpy3DAsync_v2", .stream = 2),
	UNSIZED_COPY("cuMemcpy3DPeer"),
	UNSIZED_COPY("cuMemcpy3DPeerAsync", .stream = 2),
	UNSIZED_COPY("cuMemcpyBatchAsync", STREAM_ON_STACK(9)),
	UNSIZED_COPY("cuMemcpyBatchAsync_v2", STREAM_ON_STACK(8)),
	UNSIZED_COPY("cuMemcpy3DBatchAsync", .stream = 5),
	UNSIZED_COPY("cuMemcpy3DBatchAsync_v2", .stream = 4),
	DRIVER_COPY("cuMemsetD8_v2", SET),
	DRIVER_COPY("cuMemsetD16_v2", SET, .unit_bytes = 2),
	DRIVER_COPY("cuMemsetD32_v2", SET, .unit_bytes = 4),
	DRIVER_COPY("cuMemsetD8Async", SET, .stream = 4),
	DRIVER_COPY("cuMemsetD16Async", SET, .stream = 4, .unit_bytes = 2),
	DRIVER_COPY("cuMemsetD32Async", SET, .stream = 4, .unit_bytes = 4),
	{ "cudaMemcpy", ROLE_COPY, .size = 3, .kind = 4 },
	{ "cudaMemcpyAsync", ROLE_COPY, .size = 3, .kind = 4, .stream = 5 },
	{ "cudaMemcpyPeerAsync", ROLE_COPY, .size = 5, .stream = 6, .direction = ON_DEVICE },
	{ "cudaMemcpy2D", ROLE_COPY, .size = 5, .factor = 6, .kind = EXTRA, .extra = 7 },
	{ "cudaMemcpy2DAsync", ROLE_COPY, .size = 5, .factor = 6, .kind = EXTRA,
	  .stream = NEXT_EXTRA, .extra = 7 },
	{ "cudaMemset", ROLE_COPY, .size = 3, .direction = SET },
	{ "cudaMemsetAsync", ROLE_COPY, .size = 3, .stream = 4, .direction = SET },

	{ "cuCtxSynchronize", ROLE_SYNC },
	{ "cuCtxSynchronize_v2", ROLE_SYNC },
	{ "cuStreamSynchronize", ROLE_SYNC },
	{ "cuEventSynchronize", ROLE_SYNC },
	{ "cudaDeviceSynchronize", ROLE_SYNC },
	{ "cudaStreamSynchronize", ROLE_SYNC },
	{ "cudaEventSynchronize", ROLE_SYNC },

	{ "cuMemAlloc_v2", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cuMemAllocManaged", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cuMemAllocAsync", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cuMemAllocFromPoolAsync", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cuMemAllocPitch_v2", ROLE_ALLOCATE, .subject = OUT, .size = EXTRA, .factor = 4,
	  .extra = 2 },
	{ "cudaMalloc", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cudaMallocManaged", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cudaMallocAsync", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cudaMallocFromPoolAsync", ROLE_ALLOCATE, .subject = OUT, .size = 2 },
	{ "cudaMallocPitch", ROLE_ALLOCATE, .subject = OUT, .size = EXTRA, .factor = 4,
	  .extra = 2 },
	{ "cuMemAllocHost_v2", ROLE_PIN, .subject = OUT, .size = 2 },
	{ "cuMemHostAlloc", ROLE_PIN, .subject = OUT, .size = 2 },
	{ "cuMemHostRegister_v2", ROLE_PIN, .subject = 1, .size = 2 },
	{ "cudaMallocHost", ROLE_PIN, .subject = OUT, .size = 2 },
	{ "cudaHostAlloc", ROLE_PIN, .subject = OUT, .size = 2 },
	{ "cudaHostRegister", ROLE_PIN, .subject = 1, .size = 2 },
	{ "cuMemFree_v2", ROLE_FREE, .subject = 1 },
	{ "cuMemFreeAsync", ROLE_FREE, .subject = 1 },
	{ "cuMemFreeHost", ROLE_FREE, .subject = 1 },
	{ "cuMemHostUnregister", ROLE_FREE, .subject = 1 },
	{ "cudaFree", ROLE_FREE, .subject = 1 },
	{ "cudaFreeAsync", ROLE_FREE, .subject = 1 },
	{ "cudaFreeHost", ROLE_FREE, .subject = 1 },
	{ "cudaHostUnregister", ROLE_FREE, .subject = 1 },
	{ "cudaDeviceReset", ROLE_RESET },
	{ "cuDevicePrimaryCtxReset_v2", ROLE_RESET },
	{ "cuCtxDestroy_v2", ROLE_DESTROY_CONTEXT },
	{ "cuMemCreate", ROLE_CREATE, .subject = OUT, .size = 2, .kind = EXTRA, .extra = 3,
	  .extra_word = 1 },
	{ "cuMemRelease", ROLE_RELEASE, .subject = 1 },
	{ "cuMemMap", ROLE_MAP, .subject = 4, .size = 2, .address = 1 },
	{ "cuMemUnmap", ROLE_UNMAP, .size = 2, .address = 1 },
	{ "cuMemRetainAllocationHandle", ROLE_RETAIN, .subject = OUT, .address = 2 },

	{ "__cudaRegisterFunction", ROLE_NAME, .subject = 2, .size = 4 },
	{ "cuModuleGetFunction", ROLE_NAME, .subject = OUT, .size = 3 },
	{ "cuLibraryGetKernel", ROLE_NAME, .subject = OUT, .size = 3 },
	{ "__cudaGetKernel", ROLE_ALIAS, .subject = OUT, .size = 2 },
	{ "cudaGetKernel", ROLE_ALIAS, .subject = OUT, .size = 2 },
	{ "cuKernelGetFunction", ROLE_ALIAS, .subject = OUT, .size = 2 },

	{ "cublasSgemm_v2", ROLE_GEMM },
	{ "cublasDgemm_v2", ROLE_GEMM },
	{ "cublasHgemm", ROLE_GEMM },
	{ "cublasSgemmEx", ROLE_GEMM },
	{ "cublasGemmEx", ROLE_GEMM },
	{ "cublasSgemv_v2", ROLE_GEMV },
	{ "cublasDgemv_v2", ROLE_GEMV },
	{ "cublasSgemmBatched", ROLE_GEMM, .factor = EXTRA, .extra = 15 },
	{ "cublasDgemmBatched", ROLE_GEMM, .factor = EXTRA, .extra = 15 },
	{ "cublasHgemmBatched", ROLE_GEMM, .factor = EXTRA, .extra = 15 },
	{ "cublasGemmBatchedEx", ROLE_GEMM, .factor = EXTRA, .extra = 18 },
	{ "cublasSgemmStridedBatched", ROLE_GEMM, .factor = EXTRA, .extra = 18 },
	{ "cublasDgemmStridedBatched", ROLE_GEMM, .factor = EXTRA, .extra = 18 },
	{ "cublasHgemmStridedBatched", ROLE_GEMM, .factor = EXTRA, .extra = 18 },
	{ "cublasGemmStridedBatchedEx", ROLE_GEMM, .factor = EXTRA, .extra = 21 },
	{ "cublasLtMatrixLayoutCreate", ROLE_LAYOUT, .subject = OUT, .size = 3, .factor = 4 },
	{ "cublasLtMatrixLayoutInit_internal", ROLE_LAYOUT, .subject = 1, .size = 4, .factor = 5 },
	{ "cublasLtMatrixLayoutSetAttribute", ROLE_LAYOUT_ATTRIBUTE, .subject = 1, .size = EXTRA,
	  .kind = 2, .extra = 3 },
	{ "cublasLtMatrixLayoutDestroy", ROLE_FORGET_LAYOUT, .subject = 1 },
	{ "cublasLtGroupedMatrixLayoutCreate", ROLE_FORGET_LAYOUT, .subject = OUT },
	{ "cublasLtGroupedMatrixLayoutInit_internal", ROLE_FORGET_LAYOUT, .subject = 1 },
	{ "cublasLtMatmul", ROLE_MATMUL, .subject = 5, .size = EXTRA, .extra = 12 },

	COLLECTIVE("ncclAllReduce", STREAM_ON_STACK(7)),
	COLLECTIVE("ncclReduce", STREAM_ON_STACK(8)),
	COLLECTIVE("ncclReduceScatter", STREAM_ON_STACK(7)),
	COLLECTIVE("ncclBroadcast", STREAM_ON_STACK(7)),
	COLLECTIVE("ncclAllGather", .stream = 6),
	COLLECTIVE("ncclAlltoAll", .stream = 6),
	COLLECTIVE("ncclGather", STREAM_ON_STACK(7)),
	COLLECTIVE("ncclScatter", STREAM_ON_STACK(7)),
	{ "ncclBcast", ROLE_COLLECTIVE, .size = 2, .factor = 3, .stream = 6 },
	{ "ncclSend", ROLE_COLLECTIVE, .size = 2, .factor = 3, .stream = 6 },
	{ "ncclRecv", ROLE_COLLECTIVE, .size = 2, .factor = 3, .stream = 6 },
	{ "ncclPutSignal", ROLE_COLLECTIVE, .size = 2, .factor = 3, STREAM_ON_STACK(11) },
};

static_assert(ARRAY_SIZE(entries) <= 256, "a cookie has 8 bits for the entry");

static union cuda_cookie cookie_of(const struct cuda_entry *entry)
{
	static const struct {
		uint8_t layer, flags;
	} roles[] = {
		[ROLE_LAUNCH] = { LAYER_API, CUDA_IS_HOT | CUDA_HAS_STACK },
		[ROLE_COPY] = { LAYER_API, CUDA_IS_HOT | CUDA_HAS_STACK | CUDA_WAITS },
		[ROLE_SYNC] = { LAYER_API, CUDA_IS_HOT | CUDA_HAS_STACK | CUDA_WAITS },
		[ROLE_ALLOCATE] = { LAYER_API, CUDA_HAS_STACK | CUDA_ALLOCATES },
		[ROLE_PIN] = { LAYER_API, CUDA_HAS_STACK | CUDA_ALLOCATES },
		[ROLE_FREE] = { LAYER_API, CUDA_HAS_STACK | CUDA_WAITS },
		[ROLE_CREATE] = { LAYER_API, CUDA_HAS_STACK | CUDA_ALLOCATES },
		[ROLE_RELEASE] = { LAYER_API, CUDA_HAS_STACK },
		[ROLE_UNMAP] = { LAYER_API, CUDA_HAS_STACK },
		/* The runtime's forms of these are seen as they call the driver's. */
		[ROLE_RECORD_EVENT] = { LAYER_LOOKUP, CUDA_IS_HOT },
		[ROLE_WAIT_EVENT] = { LAYER_LOOKUP, CUDA_IS_HOT },
		[ROLE_NAME] = { LAYER_LOOKUP },
		[ROLE_ALIAS] = { LAYER_LOOKUP },
		[ROLE_GEMM] = { LAYER_LIBRARY, CUDA_IS_HOT | CUDA_HAS_STACK },
		[ROLE_GEMV] = { LAYER_LIBRARY, CUDA_IS_HOT | CUDA_HAS_STACK },
		[ROLE_FORGET_LAYOUT] = { LAYER_LIBRARY, CUDA_IS_HOT },
		[ROLE_LAYOUT] = { LAYER_LIBRARY, CUDA_IS_HOT },
		[ROLE_LAYOUT_ATTRIBUTE] = { LAYER_LIBRARY, CUDA_IS_HOT },
		[ROLE_MATMUL] = { LAYER_LIBRARY, CUDA_IS_HOT | CUDA_HAS_STACK },
		[ROLE_COLLECTIVE] = { LAYER_LIBRARY, CUDA_IS_HOT | CUDA_HAS_STACK },
	};

	return (union cuda_cookie){ .entry = entry - entries,
				    .layer = roles[entry->role].layer,
				    .flags = roles[entry->role].flags,
				    .out = entry->subject == OUT,
				    .name = entry->role == ROLE_NAME ? entry->size : 0,
				    .kernel = entry->role == ROLE_LAUNCH ? entry->subject : 0,
				    .extra = entry->extra,
				    .extra_word = entry->extra_word };
}

static bool is_named(const char *symbol, const char *name)
{
	const char *rest = starts_with(symbol, name) ? symbol + strlen(name) : NULL;

	return rest && (!*rest || strcmp(rest, "_ptsz") == 0 || strcmp(rest, "_ptds") == 0);
}

static void try_symbol(cuda_function_vec *functions, const struct symbol *symbol)
{
	if (symbol->is_import ||
	    !(starts_with(symbol->name, "cu") || starts_with(symbol->name, "__cuda") ||
	      starts_with(symbol->name, "nccl")))
		return;
	vec_for_each(known, functions) {
		if (known->symbol.address == symbol->address)
			return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		if (is_named(symbol->name, entries[i].name))
			vec_push(functions, { *symbol, cookie_of(&entries[i]) })->symbol.name =
				entries[i].name;
	}
}

/* nvcc links the runtime statically, and hides its symbols. */
cuda_function_vec cuda_find_functions(const struct image *image)
{
	bool is_library = starts_with(image->name, "libcuda") ||
			  starts_with(image->name, "libcublas") ||
			  starts_with(image->name, "libnccl");
	const struct image *named = is_library ? image : image->debug ?: image;
	cuda_function_vec functions = {};

	if (!is_library && !image->sections[SECTION_CUDA_KERNELS].size_bytes)
		return functions;
	symbols_for_each(symbol, named, is_library ? &named->exported : &named->all)
		try_symbol(&functions, symbol);
	return functions;
}

static void need(struct site_needs *needs, uint8_t place, uint8_t size_bytes)
{
	if (place && place <= CUDA_ARGUMENTS)
		needs->argument_bytes[place - 1] = size_bytes;
}

struct site_needs cuda_site_needs(const struct cuda_function *function)
{
	const struct cuda_entry *entry = &entries[function->cookie.entry];
	struct site_needs needs = { .placing = PLACE_OUTPUTS };

	need(&needs, function->cookie.out, 8);
	need(&needs, entry->subject, 8);
	need(&needs, entry->size, 8);
	need(&needs, entry->factor, entry->role == ROLE_COLLECTIVE ? 4 : 8);
	need(&needs, entry->kind, 4);
	need(&needs, entry->address, 8);
	need(&needs, entry->stream, 8);
	need(&needs, entry->extra, 8);
	for (uint8_t dimension = 4; entry->role == ROLE_GEMM && dimension <= 6; dimension++)
		need(&needs, dimension, 4);
	for (uint8_t dimension = 3; entry->role == ROLE_GEMV && dimension <= 4; dimension++)
		need(&needs, dimension, 4);
	return needs;
}

const struct cuda_entry *cuda_entry_at(uint64_t index)
{
	return &entries[index];
}

uint64_t cuda_value(const struct cuda_arguments *arguments, uint8_t place)
{
	if (!place)
		return 0;
	if (place < OUT)
		return arguments->in[place - 1];
	return place == OUT ? arguments->out : arguments->extra[place - EXTRA];
}

const char *cuda_direction(const struct cuda_entry *entry, const struct cuda_arguments *arguments)
{
	static const char *const kinds[] = { "host_to_host", TO_DEVICE, TO_HOST, ON_DEVICE,
					     UNSPECIFIED };
	uint32_t kind = cuda_value(arguments, entry->kind);

	return entry->direction ?: kinds[MIN(kind, ARRAY_SIZE(kinds) - 1)];
}

uint64_t nccl_type_bytes(uint32_t type)
{
	static const uint8_t sizes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1 };

	return type < ARRAY_SIZE(sizes) ? sizes[type] : 0;
}
