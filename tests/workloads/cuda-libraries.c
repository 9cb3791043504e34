/* Calls of CUDA's driver, cuBLAS and NCCL, as a framework makes them, for the double to answer. */
#include <stdint.h>

#include "workload.h"

int cuModuleGetFunction(), cuLaunchKernel(), cuStreamBeginCapture_v2(), cuStreamEndCapture(),
	cuGraphLaunch(), cuMemcpyHtoDAsync_v2_ptsz(), cuMemcpyDtoD_v2();
int cublasSgemm_v2(), cublasGemmStridedBatchedEx(), cublasLtMatrixLayoutCreate(),
	cublasLtMatrixLayoutSetAttribute(), cublasLtMatmul();
int ncclAllReduce(), ncclSend();

int main(void)
{
	void *function, *first, *result;

	cuModuleGetFunction(&function, NULL, "_Z6tritonPf");
	cuLaunchKernel(function);
	cuStreamBeginCapture_v2();
	cuLaunchKernel(function);
	cuLaunchKernel(function);
	cuStreamEndCapture();
	for (int i = 0; i < 4; i++)
		cuGraphLaunch();
	cuMemcpyHtoDAsync_v2_ptsz(NULL, NULL, 1000L);
	cuMemcpyDtoD_v2(NULL, NULL, 1L << 33);

	cublasSgemm_v2(NULL, 0, 0, 64, 32, 16);
	cublasGemmStridedBatchedEx(NULL, 0, 0, 8, 4, 2, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18,
				   19, 20, 12);
	cublasLtMatrixLayoutCreate(&first, 0, 50L, 10L);
	cublasLtMatrixLayoutCreate(&result, 0, 10L, 20L);
	cublasLtMatrixLayoutSetAttribute(result, 5, &(int64_t){ 3 });
	cublasLtMatmul(NULL, 2, 3, 4, first, 6, 7, 8, 9, 10, 11, result);

	ncclAllReduce(NULL, NULL, 1000L, 7);
	ncclSend(NULL, 10L, 9);
	return 0;
}
