/* Stands in for libcuda.so.1, cuBLAS, NCCL and NVML. Every call succeeds, and no kernel runs. */
#include <stdint.h>

#include "workloads/workload.h"

#define OUT_OF_MEMORY 2
#define DEVICE_BYTES (1ULL << 36)
#define SYNC_US 20000
#define WATTS 150

static uint64_t last_handle = 1ULL << 40;
static volatile uint64_t calls;

/* With a frame, as real ones have. */
#define ANSWER(name)             \
	KEEP int name(void)      \
	{                        \
		return answer(); \
	}

KEEP static int answer(void)
{
	calls++;
	return 0;
}

KEEP static int give(uint64_t *handle, uint64_t size_bytes)
{
	if (size_bytes > DEVICE_BYTES)
		return OUT_OF_MEMORY;
	*handle = last_handle += size_bytes + 256;
	return 0;
}

ANSWER(cuInit)
ANSWER(cuGraphLaunch)
ANSWER(cuStreamBeginCapture_v2)
ANSWER(cuStreamBeginCaptureToGraph)
ANSWER(cuStreamEndCapture)
ANSWER(cuEventRecord)
ANSWER(cuStreamWaitEvent)
ANSWER(cuMemsetD32Async)
ANSWER(cuMemMap)
ANSWER(cuMemUnmap)
ANSWER(cuMemRelease)
ANSWER(ncclAllGatherConfig)
ANSWER(cublasSgemv_v2)
ANSWER(cublasSgemmBatched)
ANSWER(cublasLtMatrixLayoutDestroy)
ANSWER(cuMemcpyHtoD_v2)
ANSWER(cuMemcpyHtoDAsync_v2_ptsz)
ANSWER(cuMemcpyDtoH_v2)
ANSWER(cuMemcpyDtoD_v2)
ANSWER(cuMemFree_v2)
ANSWER(cuMemFreeHost)
ANSWER(ncclAllReduce)
ANSWER(cublasLtMatrixLayoutSetAttribute)
ANSWER(nvmlInit_v2)

/* As on a non-blocking communicator, whose good calls give ncclInProgress. */
KEEP int ncclSend(void)
{
	return answer() + 7;
}

#define GIVE(name, size_bytes)                           \
	KEEP int name(uint64_t *handle, uint64_t second) \
	{                                                \
		return give(handle, size_bytes);         \
	}

GIVE(cuMemAlloc_v2, second)
GIVE(cuMemAllocHost_v2, second)
GIVE(cuMemCreate, second)
GIVE(cuMemRetainAllocationHandle, second % 256)
GIVE(cuModuleGetFunction, 0)
GIVE(cublasLtMatrixLayoutCreate, 0)

KEEP int cuLaunchKernel(void *function, int grid_x, int grid_y, int grid_z, int block_x,
			int block_y, int block_z, int shared_bytes, void *stream)
{
	return answer();
}

KEEP int cuCtxSynchronize(void)
{
	return usleep(SYNC_US);
}

/* Here a handle of cuBLAS is its stream. */
KEEP int cublasLtMatmul(void *handle)
{
	return cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, handle);
}

KEEP int cublasSgemm_v2(void *handle)
{
	return cublasLtMatmul(handle);
}

KEEP int cublasGemmStridedBatchedEx(void *handle)
{
	return cublasLtMatmul(handle);
}

int cuDeviceGetName(char *name, int size_bytes, int device)
{
	return snprintf(name, size_bytes, "Double") < 0;
}

/* As an A100's: its clock, multiprocessors, memory's clock, bus and compute capability. */
int cuDeviceGetAttribute(int *value, int attribute, int device)
{
	static const int values[128] = {
		[13] = 1410000, [16] = 108, [36] = 1593000, [37] = 5120, [75] = 8
	};

	*value = values[attribute % 128];
	return 0;
}

int nvmlDeviceGetCount_v2(unsigned int *count)
{
	*count = setting("DOUBLE_GPUS", 1);
	return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned int index, uint64_t *device)
{
	*device = index + 1;
	return 0;
}

int nvmlDeviceGetName(void *device, char *name, unsigned int size_bytes)
{
	return snprintf(name, size_bytes, "Double") < 0;
}

int nvmlDeviceGetUUID(uint64_t device, char *uuid, unsigned int size_bytes)
{
	return snprintf(uuid, size_bytes, "GPU-%lu-double", device) < 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void *device, uint64_t *millijoules)
{
	*millijoules = (uint64_t)(clock_ms(CLOCK_MONOTONIC) * WATTS);
	return 0;
}

int nvmlDeviceGetUtilizationRates(uint64_t device, uint32_t *percent)
{
	percent[0] = 40 / device;
	percent[1] = 10;
	return 0;
}

/* Its words are the version, and the total, reserved, free and used bytes. */
int nvmlDeviceGetMemoryInfo_v2(void *device, uint64_t *words)
{
	words[1] = DEVICE_BYTES;
	words[2] = DEVICE_BYTES / 64;
	words[4] = DEVICE_BYTES / 4;
	words[3] = words[1] - words[2] - words[4];
	return (uint32_t)words[0] != (2 << 24 | 5 * sizeof(*words));
}
