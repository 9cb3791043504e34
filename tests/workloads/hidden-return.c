/*
 * An allocator under ggml's names, which for large blocks jumps through a pointer that nobody could
 * know ahead, so that those calls return unseen.
 */
#include "workload.h"

#define LARGE_BYTES 1000

void *(*volatile allocate_large)(size_t size_bytes);

KEEP void *ggml_aligned_malloc(size_t size_bytes)
{
	if (getpid() && size_bytes >= LARGE_BYTES)
		return allocate_large(size_bytes);
	return memset(malloc(size_bytes), 0, size_bytes);
}

KEEP void ggml_aligned_free(void *block)
{
	free(block);
}

/* With a large frame that it leaves untouched, so that what earlier calls left there survives. */
KEEP static void use_small_blocks(void)
{
	char untouched[4096];

	__asm__ volatile("" : : "r"(untouched));
	for (int i = 0; i < 10; i++)
		ggml_aligned_free(ggml_aligned_malloc(100));
	__asm__ volatile("");
}

KEEP static void use_large_block(void)
{
	char untouched[1024];

	__asm__ volatile("" : : "r"(untouched));
	ggml_aligned_malloc(LARGE_BYTES);
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	allocate_large = malloc;
	if (is_mode(argc, argv, "first"))
		use_large_block();
	use_small_blocks();
	if (is_mode(argc, argv, "last"))
		use_large_block();
	return 0;
}
