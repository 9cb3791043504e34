/* A program with an allocator of its own, which no profiler knows. It takes 10 MiB from it. */
#include "workload.h"

static char arena[32 << 20];
static size_t used_bytes;
static void *volatile sink;

KEEP void *malloc(size_t size)
{
	used_bytes += (size + 15) / 16 * 16;
	return arena + used_bytes - (size + 15) / 16 * 16;
}

KEEP void free(void *ptr)
{
}

int main(void)
{
	for (int i = 0; i < 10; i++)
		sink = malloc(1 << 20);
	return 0;
}
