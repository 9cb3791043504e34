/*
 * Stands in for CUDA's runtime, on top of cuda-driver.c. NVIDIA's own starts only on NVIDIA's
 * driver, whose private tables it uses and checks, so on a double all of its calls fail.
 */
#include <stdint.h>

#include "workloads/workload.h"

#define MAX_KERNELS 16

struct dim3 {
	unsigned int x, y, z;
};

int cuModuleGetFunction(void **function, void *module, const char *name);
int cuLaunchKernel(void *function, int grid_x, int grid_y, int grid_z, int block_x, int block_y,
		   int block_z, int shared_bytes, void *stream);
int cuMemAlloc_v2(void **block, size_t size_bytes);
int cuMemAllocHost_v2(void **block, size_t size_bytes);
int cuMemFree_v2(void *block);
int cuMemFreeHost(void *block);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size_bytes);
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size_bytes);
int cuCtxSynchronize(void);

static struct {
	const void *stub;
	const char *name;
} kernels[MAX_KERNELS];
static int kernel_count;

#define IGNORE(name)      \
	int name(void)    \
	{                 \
		return 0; \
	}

IGNORE(__cudaRegisterFatBinary)
IGNORE(__cudaRegisterFatBinaryEnd)
IGNORE(__cudaUnregisterFatBinary)
IGNORE(__cudaInitModule)
IGNORE(__cudaPushCallConfiguration)
IGNORE(__cudaPopCallConfiguration)

KEEP void __cudaRegisterFunction(void *binary, const void *stub, char *function, const char *name)
{
	kernels[kernel_count % MAX_KERNELS].stub = stub;
	kernels[kernel_count++ % MAX_KERNELS].name = name;
}

KEEP int __cudaGetKernel(void **kernel, const void *stub)
{
	for (int i = 0; i < MAX_KERNELS; i++) {
		if (kernels[i].stub == stub)
			return cuModuleGetFunction(kernel, NULL, kernels[i].name);
	}
	return 1;
}

KEEP int cudaLaunchKernel(void *kernel, struct dim3 grid, struct dim3 block)
{
	return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL);
}

KEEP int __cudaLaunchKernel(void *kernel, struct dim3 grid, struct dim3 block)
{
	return cudaLaunchKernel(kernel, grid, block);
}

KEEP int cudaMalloc(void **block, size_t size_bytes)
{
	return cuMemAlloc_v2(block, size_bytes);
}

KEEP int cudaMallocHost(void **block, size_t size_bytes)
{
	return cuMemAllocHost_v2(block, size_bytes);
}

KEEP int cudaFree(void *block)
{
	return cuMemFree_v2(block);
}

KEEP int cudaFreeHost(void *block)
{
	return cuMemFreeHost(block);
}

KEEP int cudaMemcpy(void *to, const void *from, size_t size_bytes, int kind)
{
	return (kind == 1 ? cuMemcpyHtoD_v2 : cuMemcpyDtoH_v2)(to, from, size_bytes);
}

KEEP int cudaDeviceSynchronize(void)
{
	return cuCtxSynchronize();
}
