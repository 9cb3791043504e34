#include "stacks/unwind/fused_kernels.h"

#include <ctype.h>

#include "base/proc.h"
#include "base/rooted.h"
#include "stacks/elf/symbols.h"

#define KERNEL "kernel"
#define NAME_PREFIX "cpp_"
#define MAX_SCRIPT_BYTES (64 << 20)
#define MAX_NAME_BYTES 512

/* OpenMP's parts of it, such as kernel._omp_fn.0, count too. */
bool fused_kernels_include(const struct image *image, const char *function)
{
	return (strcmp(function, KERNEL) == 0 || starts_with(function, KERNEL ".")) &&
	       symbols_find_export(image, "PyInit_" KERNEL, &(struct symbol){});
}

/* The target chooses the file, so nothing is taken from it but the names in lines that call one. */
static void read_script(struct fused_kernels *names, struct dictionary *dictionary, pid_t pid,
			uint32_t file)
{
	scoped(fd) int root = rooted_root_of(proc_live_thread(pid));
	scoped(fd) int fd = rooted_read(root, dictionary_string(dictionary, file));
	scoped(memory) char *text = NULL;
	struct stat status;
	char *rest;

	if (fstat(fd, &status) != 0 || status.st_size > MAX_SCRIPT_BYTES)
		return;
	rest = text = xcalloc(status.st_size + 1, 1);
	if (pread(fd, text, status.st_size, 0) < 0)
		return;
	for (uint32_t line = 1; rest; line++) {
		const char *name = strsep(&rest, "\n");
		size_t length = 0;

		name += strspn(name, " ");
		while (isalnum((unsigned char)name[length]) || name[length] == '_')
			length++;
		if (starts_with(name, NAME_PREFIX) && name[length] == '(' &&
		    length <= MAX_NAME_BYTES)
			*table_get(&names->by_line, (&(uint32_t[]){ file, line }), uint32_t) =
				dictionary_add_bytes(dictionary, name, length);
	}
}

static uint32_t name_called_at(struct fused_kernels *names, struct dictionary *dictionary,
			       pid_t pid, struct frame caller)
{
	uint32_t whole_file[] = { caller.file, 0 };
	const uint32_t *name;

	if (!table_find(&names->by_line, &whole_file)) {
		table_get(&names->by_line, &whole_file, uint32_t);
		read_script(names, dictionary, pid, caller.file);
	}
	name = table_find(&names->by_line, (&(uint32_t[]){ caller.file, caller.line }));
	return name ? *name : 0;
}

uint32_t fused_kernels_name(struct fused_kernels *names, struct dictionary *dictionary, pid_t pid,
			    uint32_t kernel, uint32_t caller)
{
	struct frame frame = dictionary->frames.items[kernel];
	uint32_t *name = table_get(&names->by_module, &frame.module, uint32_t);
	scoped(memory) char *whole_name = NULL;

	if (caller)
		*name = name_called_at(names, dictionary, pid, dictionary->frames.items[caller])
				?: *name;
	if (!*name)
		return kernel;
	whole_name = concat(dictionary_string(dictionary, *name),
			    dictionary_string(dictionary, frame.function) + strlen(KERNEL), NULL);
	frame.function = dictionary_add_string(dictionary, whole_name);
	return dictionary_add_frame(dictionary, &frame);
}

void fused_kernels_cleanup(struct fused_kernels *names)
{
	table_clear(&names->by_line);
	table_clear(&names->by_module);
}
