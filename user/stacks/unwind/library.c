#include "stacks/unwind/library.h"

#include <malloc.h>

#include "stacks/elf/cfi.h"
#include "stacks/elf/source_lines.h"
#include "stacks/elf/symbols.h"

#define MAX_PROBLEMS 64
#define FIRST_IDLE_ROUNDS 3ULL

struct warm_up {
	struct code_library *library;
	bool with_loader;
};

static void prepare_libc(void *context, const struct proc_mapping *mapping)
{
	const struct warm_up *warm_up = context;
	const char *name = lbasename(mapping->path);
	struct image *image =
		starts_with(name, "libc.so") ||
				(warm_up->with_loader && starts_with(name, "ld-linux"))
			? image_of_mapping(&warm_up->library->images, getpid(), mapping)
			: NULL;

	if (!image)
		return;
	image->stays_open = true;
	source_lines_prepare(image);
}

void code_library_warm_up(struct code_library *library, bool with_loader)
{
	kallsyms_start_loading(&library->kallsyms);
	proc_each_code_mapping(getpid(), prepare_libc, &(struct warm_up){ library, with_loader });
}

const struct cpython *code_library_python(struct code_library *library, struct image *image)
{
	struct cpython *python = table_get(&library->pythons, &image, struct cpython);

	if (!python->is_examined)
		cpython_examine(python, image);
	return python;
}

void code_library_read_ahead(struct code_library *library, struct image *image)
{
	scoped(memory) struct source_places *places = xmalloc(sizeof(*places));

	free(symbols_name_at(image, 0));
	cfi_find_rule(image, 0, &(struct unwind_rule){}, NULL);
	if (!code_library_python(library, image)->is_whole_image)
		source_lines_find(image, image->sections[SECTION_CODE].address, places);
}

/* What had to be read again is kept four times as long, so that few rereads are ever made. */
static bool is_due(struct disuse *disuse)
{
	if (++disuse->rounds <= FIRST_IDLE_ROUNDS << 2 * disuse->times_shed)
		return false;
	*disuse = (struct disuse){ .times_shed = disuse->times_shed + 1 };
	return true;
}

void code_library_shed(struct code_library *library)
{
	bool has_freed = false;

	vec_for_each(each, &library->images.images) {
		struct image *image = *each;

		if (image->lines && is_due(&image->lines_disuse))
			source_lines_shed(image);
		if (image->cfi && is_due(&image->cfi_disuse)) {
			image_shed_frames(image);
			has_freed = true;
		}
	}
	if (has_freed)
		malloc_trim(0);
}

void code_library_complain(struct code_library *library, const char *format, ...)
{
	scoped(memory) char *problem = NULL;
	va_list arguments;

	va_start(arguments, format);
	problem = string_vprintf(format, arguments);
	va_end(arguments);
	if (table_count(&library->problems) < MAX_PROBLEMS)
		table_get_bytes(&library->problems, problem, strlen(problem), 0);
}

void code_library_cleanup(struct code_library *library)
{
	table_for_each(struct cpython, python, &library->pythons)
		cpython_cleanup(python);
	table_clear(&library->pythons);
	python_codes_cleanup(&library->python_codes);
	image_set_cleanup(&library->images);
	kallsyms_cleanup(&library->kallsyms);
	table_clear(&library->kernel_frames);
	table_clear(&library->problems);
}
