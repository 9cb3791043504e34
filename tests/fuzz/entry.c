/* libFuzzer's way into the target that the build names. */
#include "fuzz/targets.h"

#ifndef TARGET
#define TARGET fuzz_capture
#endif

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	TARGET(bytes, size_bytes);
	return 0;
}
