/*
 * Does things with libc's code that are harmless alone.
 *   read    maps the file as data, and compares that with what read() gives
 *   patch   overwrites malloc's first 32 bytes with a jump to a malloc of its own
 * With PAUSE, a recorder can attach between that and the use of the result.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "workload.h"

#define PATCH_BYTES 32

static int mapping_equals_file(void)
{
	Dl_info libc;
	struct stat status;
	const char *mapped;
	char page[4096];
	int fd = dladdr(dlsym(RTLD_DEFAULT, "malloc"), &libc) ? open(libc.dli_fname, O_RDONLY) : -1;

	if (fd < 0 || fstat(fd, &status) != 0)
		return 0;
	mapped = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	pause_at("ready");
	for (ssize_t got; (got = read(fd, page, sizeof(page))) > 0; mapped += got) {
		if (memcmp(page, mapped, got) != 0)
			return 0;
	}
	return 1;
}

static void *other_malloc(size_t size_bytes)
{
	return calloc(1, size_bytes);
}

/* The jump comes last, after nops, so that it lies across the places where probes go. */
static int patched_malloc_works(void)
{
	static const unsigned char jump[] = { 0xff, 0x25, 0, 0, 0, 0 };
	void *(*replacement)(size_t) = other_malloc;
	unsigned char *code = dlsym(RTLD_DEFAULT, "malloc");
	unsigned char *at = code + PATCH_BYTES - sizeof(jump) - sizeof(replacement);
	char *volatile block;

	if (mprotect(code - (uintptr_t)code % 4096, 8192, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
		return 0;
	memset(code, 0x90, PATCH_BYTES);
	memcpy(at, jump, sizeof(jump));
	memcpy(at + sizeof(jump), &replacement, sizeof(replacement));
	if (mprotect(code - (uintptr_t)code % 4096, 8192, PROT_READ | PROT_EXEC) != 0)
		return 0;
	pause_at("ready");
	block = malloc(100);
	free(block);
	return 1;
}

int main(int argc, char **argv)
{
	return !(is_mode(argc, argv, "read") ? mapping_equals_file() : patched_malloc_works());
}
