/* Calls of CUDA's driver, cuBLAS and NCCL, as a framework makes them, for the double to answer. */
#include <pthread.h>
#include <stdint.h>

#include "workload.h"

int cuModuleGetFunction(), cuLaunchKernel(), cuStreamBeginCapture_v2(), cuStreamEndCapture(),
	cuGraphLaunch(), cuMemcpyHtoDAsync_v2_ptsz(), cuMemcpyDtoD_v2();
int cublasSgemm_v2(), cublasGemmStridedBatchedEx(), cublasLtMatrixLayoutCreate(),
	cublasLtMatrixLayoutSetAttribute(), cublasLtMatmul();
int cuStreamBeginCaptureToGraph(), cuEventRecord(), cuStreamWaitEvent(), cuMemsetD32Async(),
	cuMemCreate(), cuMemMap(), cuMemUnmap(), cuMemRelease(), cuMemRetainAllocationHandle();
int cublasSgemv_v2(), cublasSgemmBatched(), cublasLtMatrixLayoutDestroy();
int ncclAllReduce(), ncclSend(), ncclAllGatherConfig();

#define MIB (1L << 20)

enum {
	CAPTURED = 0x100,
	JOINED,
	OTHER,
	EVENT
};

static void launch(void *function, long stream)
{
	cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream);
}

static void *launch_backward(void *function)
{
	launch(function, CAPTURED);
	return NULL;
}

/* Four launches of the function are captured, and three run. */
static void capture(void *function)
{
	pthread_t thread;

	cuStreamBeginCapture_v2((long)CAPTURED);
	launch(function, CAPTURED);
	pthread_create(&thread, NULL, launch_backward, function);
	pthread_join(thread, NULL);
	launch(function, OTHER);
	launch(function, JOINED);
	cuEventRecord((long)EVENT, (long)CAPTURED);
	cuStreamWaitEvent((long)JOINED, (long)EVENT);
	launch(function, JOINED);
	cuStreamBeginCaptureToGraph((long)OTHER);
	cuStreamEndCapture((long)OTHER);
	launch(function, CAPTURED);
	cublasSgemm_v2((long)CAPTURED, 0, 0, 5, 5, 5);
	cuStreamEndCapture((long)CAPTURED);
	launch(function, JOINED);
}

/* 2 and 4 MiB stay on the device, 8 come and go, and 16 are the host's. */
static void map_memory(void)
{
	const uint32_t on_device[8] = { 1, 0, 1 }, on_host[8] = { 1, 0, 3 };
	uint64_t handle;

	for (long size_bytes = 2 * MIB; size_bytes <= 8 * MIB; size_bytes *= 2) {
		cuMemCreate(&handle, size_bytes, on_device);
		cuMemMap(size_bytes, size_bytes, 0L, handle);
		cuMemRelease(handle);
	}
	cuMemRetainAllocationHandle(&handle, 3 * MIB);
	cuMemRelease(handle);
	cuMemRetainAllocationHandle(&handle, 5 * MIB);
	cuMemUnmap(4 * MIB, 12 * MIB);
	cuMemCreate(&handle, 16 * MIB, on_host);
}

int main(void)
{
	void *function, *first, *result;

	cuModuleGetFunction(&function, NULL, "_Z6tritonPf");
	capture(function);
	for (int i = 0; i < 4; i++)
		cuGraphLaunch(NULL, NULL);
	map_memory();
	cuMemsetD32Async(NULL, 0, 100L, NULL);
	cuMemcpyHtoDAsync_v2_ptsz(NULL, NULL, 1000L);
	cuMemcpyDtoD_v2(NULL, NULL, 1L << 33);

	cublasSgemm_v2(NULL, 0, 0, 64, 32, 16);
	cublasGemmStridedBatchedEx(NULL, 0, 0, 8, 4, 2, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18,
				   19, 20, 12);
	cublasLtMatrixLayoutCreate(&first, 0, 50L, 10L);
	cublasLtMatrixLayoutCreate(&result, 0, 10L, 20L);
	cublasLtMatrixLayoutSetAttribute(result, 5, &(int64_t){ 3 });
	cublasLtMatmul(NULL, 2, 3, 4, first, 6, 7, 8, 9, 10, 11, result);
	cublasLtMatrixLayoutDestroy(first);
	cublasLtMatmul(NULL, 2, 3, 4, first, 6, 7, 8, 9, 10, 11, result);
	cublasSgemv_v2(NULL, 0, 30, 40);
	cublasSgemmBatched(NULL, 0, 0, 2, 3, 4, 7, 8, 9, 10, 11, 12, 13, 14, 5);

	ncclAllReduce(NULL, NULL, 1000L, 7);
	ncclSend(NULL, 10L, 9);
	ncclAllGatherConfig(NULL, NULL, 10L, 7, NULL, NULL);
	return 0;
}
