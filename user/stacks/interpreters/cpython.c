#include "stacks/interpreters/cpython.h"

#include <bpf/bpf.h>

#include "arch/references.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/symbols.h"
#include "stacks/interpreters/python_code.h"
#include "stacks/interpreters/python_layouts.h"
#include "stacks/interpreters/python_threads.h"

#define LOOP_NAME "_PyEval_EvalFrameDefault"
#define MAX_LOOP_BYTES (4 << 20)
#define RELEASE_CANDIDATE 0xc
#define ADVICE " has only native stacks; Python frames need a release of 3.9 to 3.15"

/* A program that embeds Python need not export it, and then only a whole symbol table has it. */
static bool find_symbol(const struct image *image, const char *name, struct symbol *symbol)
{
	bool may_hide =
		image_is_static(image) || (image->has_loader && starts_with(image->name, "python"));

	return symbols_find_export(image, name, symbol) ||
	       (may_hide && symbols_find_local(image, name, symbol));
}

static bool read_variable(const struct image *image, const struct symbol *symbol, void *value,
			  size_t size_bytes)
{
	uint64_t offset = image_data_offset(image, symbol->address);

	return offset && image_read(image, offset, value, size_bytes);
}

/* Returns PY_VERSION_HEX, or 0. Before 3.11 a version is known by a function that it added. */
static uint32_t read_version(const struct image *image)
{
	struct symbol symbol;
	uint32_t version = 0;

	if (find_symbol(image, "Py_Version", &symbol) &&
	    read_variable(image, &symbol, &version, sizeof(version)))
		return version;
	if (find_symbol(image, "PyIter_Send", &symbol))
		return 0x030a00f0;
	return find_symbol(image, "PyFrame_GetBack", &symbol) ? 0x030900f0 : 0;
}

/* Returns NULL, or else what is unusual about this build, as a phrase that may be empty. */
static const char *choose_layout(struct cpython *python, const struct image *image,
				 uint32_t version)
{
	uint32_t minor = version >> 16 & 0xff;
	uint64_t table[DEBUG_OFFSET_WORDS] = {};
	struct symbol runtime;

	if (version >> 24 != 3 || minor < PYTHON_OLDEST_MINOR || minor > PYTHON_NEWEST_MINOR)
		return "";
	if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return ", a pre-release,";
	if (!find_symbol(image, "_PyRuntime", &runtime))
		return ", without the symbol _PyRuntime,";
	read_variable(image, &runtime, table, sizeof(table));
	return python_layouts_fill(python, minor, runtime.address, table);
}

/* Compilers move the loop's rare paths elsewhere. In a stripped file only its jumps lead there. */
static void find_loop_parts(struct cpython *python, struct image *image, const struct symbol *loop)
{
	size_t size_bytes = MIN(loop->size_bytes, MAX_LOOP_BYTES);
	scoped(memory) uint8_t *bytes = xmalloc(size_bytes);
	scoped(vec) address_vec targets =
		references_find(bytes, image_read_code(image, loop->address, bytes, size_bytes),
				loop->address, REFERENCE_JUMP);
	struct address_range part = {};
	struct unwind_rule rule;

	vec_push(&python->loop_parts, loop->address);
	vec_for_each(target, &targets) {
		if ((*target >= part.start && *target < part.end) ||
		    !cfi_find_rule(image, *target, &rule, NULL) || machine_is_frameless(&rule))
			continue;
		part = cfi_function_range(image, *target);
		vec_push(&python->loop_parts, part.start);
	}
}

static struct interpreter_file *detect(struct image *image)
{
	struct symbol loop = {}, old_loop;
	struct cpython *python;
	const char *quirk;
	uint32_t version;

	if (!find_symbol(image, LOOP_NAME, &loop) &&
	    !symbols_find_export(image, "PyEval_EvalFrameEx", &old_loop))
		return NULL;
	python = xcalloc(1, sizeof(*python));
	python->base.interpreter = &cpython_interpreter;
	python->base.is_whole_image =
		starts_with(image->name, "python") || starts_with(image->name, "libpython");
	version = read_version(image);
	quirk = choose_layout(python, image, version);
	if (!quirk)
		find_loop_parts(python, image, &loop);
	else if (version)
		python->base.problem = string_printf("Python %u.%u%s" ADVICE, version >> 24,
						     version >> 16 & 0xff, quirk);
	else
		python->base.problem =
			string_printf("Python 3.8 or older (%.60s)" ADVICE, image->name);
	return &python->base;
}

static void free_file(struct interpreter_file *file)
{
	vec_free(&((struct cpython *)file)->loop_parts);
	free(file->problem);
	free(file);
}

static bool is_eval_loop(const struct interpreter_file *file, const struct image *image,
			 uint64_t address, const char *function)
{
	const struct cpython *python = (const void *)file;
	uint64_t start = python->loop_parts.count ? cfi_function_range(image, address).start : 0;

	vec_for_each(part, &python->loop_parts) {
		if (*part == start)
			return true;
	}
	return starts_with(function, LOOP_NAME);
}

static bool is_internal(const struct interpreter_file *file, const char *function)
{
	/* These stay in stacks: their time is not the Python function's own. */
	static const char *const kept[] = { "gc_collect_main", "_PyGC_Collect",
					    "collect_with_callback", "take_gil" };

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		if (starts_with(function, kept[i]))
			return false;
	}
	if (file->is_whole_image)
		return strcmp(function, "_start") != 0;
	return starts_with(function, "Py") || starts_with(function, "_Py");
}

static bool attach(const struct interpreter_file *file, uint64_t load_bias, int map, uint32_t space)
{
	struct python_layout layout = ((const struct cpython *)file)->layout;

	layout.main_interpreter += load_bias;
	return bpf_map_update_elem(map, &space, &layout, BPF_ANY) == 0;
}

const struct interpreter cpython_interpreter = {
	.name = "Python",
	.map_name = "shared_pythons",
	.event_type = EVENT_PYTHON_CODE,
	.state_bytes = sizeof(struct python_codes),
	.detect = detect,
	.free_file = free_file,
	.is_eval_loop = is_eval_loop,
	.is_internal = is_internal,
	.attach = attach,
	.consume = python_codes_add,
	.name_frame = python_codes_frame,
	.list_threads = python_threads_list,
	.read_frames = python_threads_read_frames,
	.list_tasks = python_threads_list_tasks,
	.forget_space = python_codes_forget,
	.free_state = python_codes_cleanup,
};
