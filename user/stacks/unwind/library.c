#include "stacks/unwind/library.h"

#include <malloc.h>

#include "stacks/elf/cfi.h"
#include "stacks/elf/source_lines.h"
#include "stacks/elf/symbols.h"

#define MAX_PROBLEMS 64
#define FIRST_IDLE_ROUNDS 3ULL

void code_library_warm_up(struct code_library *library, bool with_loader)
{
	kallsyms_start_loading(&library->kallsyms);
	proc_for_each_code_mapping(mapping, getpid()) {
		const char *name = lbasename(mapping->path);
		struct image *image;

		if (!starts_with(name, "libc.so") &&
		    !(with_loader && starts_with(name, "ld-linux")))
			continue;
		image = image_of_mapping(&library->images, getpid(), mapping);
		if (image) {
			image->stays_open = true;
			source_lines_prepare(image);
		}
	}
}

void code_library_read_ahead(struct code_library *library, struct image *image)
{
	scoped(memory) struct source_places *places = xmalloc(sizeof(*places));
	const struct interpreter_file *file = interpreters_detect(&library->interpreters, image);

	free(symbols_name_at(image, 0));
	cfi_find_rule(image, 0, &(struct unwind_rule){}, NULL);
	if (!file || !file->is_whole_image)
		source_lines_find(image, image->sections[SECTION_CODE].address, places);
}

/* Each time a cache has had to be read again, it is kept four times as long. */
static bool is_due(struct image_cache *cache)
{
	if (!cache->data || ++cache->idle_rounds <= FIRST_IDLE_ROUNDS << 2 * cache->times_shed)
		return false;
	cache->idle_rounds = 0;
	cache->times_shed++;
	return true;
}

void code_library_shed(struct code_library *library)
{
	bool has_freed = false;

	vec_for_each(each, &library->images.images) {
		struct image *image = *each;

		if (is_due(&image->lines))
			source_lines_shed(image);
		if (is_due(&image->cfi)) {
			image_shed_frames(image);
			has_freed = true;
		}
	}
	if (has_freed)
		malloc_trim(0);
}

void code_library_add_problem(struct code_library *library, const char *format, ...)
{
	scoped(memory) char *problem = STRING_OF_ARGUMENTS(format);

	if (table_count(&library->problems) < MAX_PROBLEMS)
		table_get_bytes(&library->problems, problem, strlen(problem), 0);
}

void code_library_cleanup(struct code_library *library)
{
	interpreters_cleanup(&library->interpreters);
	image_set_cleanup(&library->images);
	kallsyms_cleanup(&library->kallsyms);
	table_clear(&library->kernel_frames);
	fused_kernels_cleanup(&library->fused_kernels);
	table_clear(&library->problems);
}
