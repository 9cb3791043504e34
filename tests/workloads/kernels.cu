// A CUDA program with known counts. `kernels N` launches `scale` N times, and not 100.
// With WARM set, each kernel has run once before the pause at "ready".
// With AGAIN set, it pauses after those launches, and then runs the other kernels again.
#include "workload.h"

#define MIB (1 << 20)

__global__ void scale(float *values)
{
	values[threadIdx.x] *= 2;
}

template <typename T> __global__ void fill(T *values, T value)
{
	values[threadIdx.x] = value;
}

extern "C" __global__ void plain(float *values)
{
	values[threadIdx.x] = 0;
}

KEEP static void warm_up(float *values)
{
	for (int i = 0; i < 7; i++)
		fill<<<1, 32>>>(values, 1.0f);
	plain<<<1, 32>>>(values);
}

INLINE void scale_all(float *values, long launches)
{
	while (launches-- > 0)
		scale<<<1, 32>>>(values);
}

KEEP static void leak_workspace()
{
	void *workspace;

	cudaMalloc(&workspace, 3 * MIB);
}

int main(int argc, char **argv)
{
	float *device = nullptr, *pinned = nullptr;
	void *too_much;

	if (getenv("WARM")) {
		warm_up(device);
		scale_all(device, 1);
	}
	pause_at("ready");
	cudaMalloc((void **)&device, 8 * MIB);
	cudaMallocHost((void **)&pinned, MIB);
	cudaMalloc(&too_much, 1ULL << 50);
	leak_workspace();
	for (int i = 0; i < 3; i++)
		cudaMemcpy(device, pinned, MIB, cudaMemcpyHostToDevice);
	warm_up(device);
	scale_all(device, argument(argc, argv, 1, 100));
	if (getenv("AGAIN")) {
		pause_at("launched");
		warm_up(device);
	}
	for (int i = 0; i < 5; i++)
		cudaDeviceSynchronize();
	cudaMemcpy(pinned, device, 4000, cudaMemcpyDeviceToHost);
	cudaFreeHost(pinned);
	cudaFree(device);
	print_cpu_time();
	if (getenv("WARM"))
		pause_at("done");
	return 0;
}
