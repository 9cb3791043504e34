/*
 * Takes its own backtraces from within library calls, as a profiler or a crash handler does. A page
 * that the call must touch is made to fault, so that the signal lands there every time.
 */
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE_BYTES 4096
#define BLOCK_BYTES (16UL * PAGE_BYTES)
#define ROUNDS 20

int cuMemAlloc_v2(void *block, size_t size_bytes);

static void *trap_page;
static void *return_to_main;
static int backtraces, whole_backtraces;

static void on_fault(int signal)
{
	void *frames[32];
	int depth = backtrace(frames, 32);

	backtraces++;
	for (int i = 0; i < depth; i++)
		whole_backtraces += frames[i] == return_to_main;
	mprotect(trap_page, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

static void *set_trap(const char *block)
{
	trap_page = (void *)((uintptr_t)(block + BLOCK_BYTES / 2) & -PAGE_BYTES);
	mprotect(trap_page, PAGE_BYTES, PROT_NONE);
	return trap_page;
}

/* calloc clears the block that was just freed. */
KEEP static void fault_in_calloc(void)
{
	char *block = malloc(BLOCK_BYTES), *fence = malloc(BLOCK_BYTES);

	return_to_main = __builtin_return_address(0);
	set_trap(block);
	free(block);
	free(calloc(1, BLOCK_BYTES));
	free(fence);
}

/* realloc has to copy the block, since it cannot grow into the fence. */
KEEP static void fault_in_realloc(void)
{
	char *block = malloc(BLOCK_BYTES), *fence = malloc(BLOCK_BYTES);

	return_to_main = __builtin_return_address(0);
	set_trap(block);
	free(realloc(block, BLOCK_BYTES + PAGE_BYTES));
	free(fence);
}

KEEP static void fault_in_cuda(void)
{
	static char handles[BLOCK_BYTES];

	return_to_main = __builtin_return_address(0);
	cuMemAlloc_v2(set_trap(handles), 1000);
}

int main(void)
{
	/* The first one loads the unwinder. */
	backtrace(&return_to_main, 1);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_fault }, NULL);
	for (int i = 0; i < ROUNDS; i++) {
		fault_in_calloc();
		fault_in_realloc();
		fault_in_cuda();
	}
	printf("%d of %d reach main\n", whole_backtraces, backtraces);
	return 0;
}
