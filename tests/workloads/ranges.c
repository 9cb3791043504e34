/*
 * Ten NVTX ranges called "outer", each around two called "inner". With -DOLD_LIBRARY it is instead
 * a stand-in for libnvToolsExt, which it calls unless it is built with -DNVTX_3.
 */
#include "workload.h"

#ifndef NVTX_3
int nvtxRangePushA(const char *message);
int nvtxRangePop(void);
#else
#include <nvtx3/nvToolsExt.h>
#endif

#ifdef OLD_LIBRARY
int nvtxRangePushA(const char *message)
{
	return *message ? 0 : -1;
}

int nvtxRangePop(void)
{
	return 0;
}
#else
int main(void)
{
	for (int i = 0; i < 10; i++) {
		nvtxRangePushA("outer");
		for (int j = 0; j < 2; j++) {
			nvtxRangePushA("inner");
			usleep(500);
			nvtxRangePop();
		}
		nvtxRangePop();
	}
	return 0;
}
#endif
