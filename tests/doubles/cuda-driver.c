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
ANSWER(cuLaunchKernel)
ANSWER(cuGraphLaunch)
ANSWER(cuStreamBeginCapture_v2)
ANSWER(cuStreamEndCapture)
ANSWER(cuMemcpyHtoD_v2)
ANSWER(cuMemcpyHtoDAsync_v2_ptsz)
ANSWER(cuMemcpyDtoH_v2)
ANSWER(cuMemcpyDtoD_v2)
ANSWER(cuMemFree_v2)
ANSWER(cuMemFreeHost)
ANSWER(ncclAllReduce)
ANSWER(ncclSend)
ANSWER(cublasLtMatrixLayoutSetAttribute)
ANSWER(nvmlInit_v2)

#define GIVE(name, size_bytes)                           \
	KEEP int name(uint64_t *handle, uint64_t second) \
	{                                                \
		return give(handle, size_bytes);         \
	}

GIVE(cuMemAlloc_v2, second)
GIVE(cuMemAllocHost_v2, second)
GIVE(cuModuleGetFunction, 0)
GIVE(cublasLtMatrixLayoutCreate, 0)

KEEP int cuCtxSynchronize(void)
{
	return usleep(SYNC_US);
}

KEEP int cublasLtMatmul(void)
{
	return cuLaunchKernel();
}

KEEP int cublasSgemm_v2(void)
{
	return cublasLtMatmul();
}

KEEP int cublasGemmStridedBatchedEx(void)
{
	return cublasLtMatmul();
}

int nvmlDeviceGetCount_v2(unsigned int *count)
{
	*count = 1;
	return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned int index, uint64_t *device)
{
	return give(device, index);
}

int nvmlDeviceGetName(void *device, char *name, unsigned int size_bytes)
{
	return snprintf(name, size_bytes, "Double") < 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void *device, uint64_t *millijoules)
{
	*millijoules = (uint64_t)(clock_ms(CLOCK_MONOTONIC) * WATTS);
	return 0;
}

int nvmlDeviceGetUtilizationRates(void *device, uint32_t *percent)
{
	percent[0] = 40;
	percent[1] = 10;
	return 0;
}

int nvmlDeviceGetMemoryInfo(void *device, uint64_t *bytes)
{
	bytes[0] = DEVICE_BYTES;
	bytes[2] = DEVICE_BYTES / 4;
	bytes[1] = bytes[0] - bytes[2];
	return 0;
}
