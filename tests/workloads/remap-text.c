/*
 * Moves code onto anonymous memory, as programs do to have it on huge pages, and then allocates.
 *   remap-text own|libc [DELAY_MS]
 * Built with -DAS_LIBRARY, it moves libc's code as soon as it is loaded.
 */
#include <link.h>
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096

static void move_to_anonymous_memory(uintptr_t start, uintptr_t end)
{
	char *code = (char *)(start / PAGE * PAGE);
	size_t size_bytes = (end + PAGE - 1) / PAGE * PAGE - (uintptr_t)code;
	char *copy =
		mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (copy == MAP_FAILED)
		exit(2);
	memcpy(copy, code, size_bytes);
	if (mprotect(copy, size_bytes, PROT_READ | PROT_EXEC) != 0 ||
	    mremap(copy, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, code) != code)
		exit(2);
}

/* The program itself has an empty name. */
static int move_if_named(struct dl_phdr_info *file, size_t size_bytes, void *name)
{
	if (*(char *)name ? !strstr(file->dlpi_name, name) : *file->dlpi_name)
		return 0;
	for (int i = 0; i < file->dlpi_phnum; i++) {
		uintptr_t start = file->dlpi_addr + file->dlpi_phdr[i].p_vaddr;

		if (file->dlpi_phdr[i].p_type == PT_LOAD && file->dlpi_phdr[i].p_flags & PF_X)
			move_to_anonymous_memory(start, start + file->dlpi_phdr[i].p_memsz);
	}
	return 1;
}

#ifdef AS_LIBRARY
__attribute__((constructor)) static void on_load(void)
{
	if (!dl_iterate_phdr(move_if_named, "libc.so"))
		exit(2);
}
#else
int main(int argc, char **argv)
{
	void *volatile block;

	usleep(argument(argc, argv, 2, 0) * 1000);
	if (!dl_iterate_phdr(move_if_named, is_mode(argc, argv, "own") ? "" : "libc.so"))
		return 2;
	block = malloc(10);
	free(block);
	puts("moved");
	return 0;
}
#endif
