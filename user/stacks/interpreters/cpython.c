#include "stacks/interpreters/cpython.h"

#include "arch/references.h"
#include "stacks/elf/cfi.h"
#include "stacks/elf/symbols.h"

#define LOOP_NAME "_PyEval_EvalFrameDefault"
#define MAX_LOOP_BYTES (4 << 20)
#define OLDEST_MINOR 9
#define FIRST_DESCRIBED_MINOR 13
#define RELEASE_CANDIDATE 0xc

/* main_interpreter is an offset into _PyRuntime here. Before 3.12, a code object has no version. */
/* clang-format off */
static const struct python_layout layouts[] = {
	/* interpreter, minor, first thread, thread id, top frame, in cframe, frame, code, strings */
	{ 40,  9,  8, 176, 24, 0, { 112, 24, 32, 104,  0 }, { 104, 112, 112, 40, 120, 40,   0 }, 48, 72 },
	{ 40, 10,  8, 176, 24, 0, { 104, 24, 32,  96,  0 }, { 104, 112, 112, 40, 120, 40,   0 }, 48, 72 },
	{ 48, 11, 16, 152, 56, 8, {  72, 48, 32,  56, 68 }, { 112, 120, 128, 72, 136, 16, 184 }, 48, 72 },
	{ 48, 12, 72, 136, 56, 0, {  72,  8,  0,  56, 70 }, { 112, 120, 128, 68, 136, 92, 192 }, 40, 56 },
	{  0, 13,  0, 152, 72, 0, {  72,  8,  0,  56, 70 }, { 112, 120, 128, 68, 136, 92, 200 }, 40, 56 },
	{  0, 14,  0, 152, 72, 0, {  80,  8,  0,  56, 74 }, { 112, 120, 128, 68, 136, 92, 208 }, 40, 56 },
};
/* clang-format on */

/* From 3.13, _PyRuntime begins with this. It gives the offsets that build options can move.
 */
struct debug_offsets {
	char cookie[8];
	uint64_t version;
	uint64_t is_free_threaded;
	uint64_t runtime_bytes, finalizing, first_interpreter;
	uint64_t interpreter_bytes, id, next, first_thread;
	uint64_t rest[80];
};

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

/* As PY_VERSION_HEX. Before 3.11 there is no variable, so each is known by a function that it
 * added. */
static uint32_t read_version(const struct image *image)
{
	struct symbol symbol;
	uint32_t version = 0;

	if (find_symbol(image, "Py_Version", &symbol) &&
	    read_variable(image, &symbol, &version, sizeof(version)))
		return version;
	return find_symbol(image, "PyIter_Send", &symbol)	? 0x030a00f0
	       : find_symbol(image, "PyFrame_GetBack", &symbol) ? 0x030900f0
								: 0;
}

/* Three generations' statistics come just before the collector's flag, whose offset is given. */
static uint16_t gc_statistics_of(const struct debug_offsets *offsets, uint32_t minor)
{
	const uint64_t *words = offsets->rest;

	return (minor == 13 ? words[0] + words[62] : words[1] + words[72]) - 3 * 24;
}

static const char *choose_layout(struct cpython *python, const struct image *image,
				 uint32_t version)
{
	uint32_t minor = version >> 16 & 0xff;
	struct debug_offsets offsets = {};
	struct symbol runtime;

	if (version >> 24 != 3 || minor - OLDEST_MINOR >= ARRAY_SIZE(layouts))
		return "";
	if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return ", a pre-release,";
	if (!find_symbol(image, "_PyRuntime", &runtime))
		return ", without the symbol _PyRuntime,";
	python->layout = layouts[minor - OLDEST_MINOR];
	if (minor >= FIRST_DESCRIBED_MINOR) {
		if (!read_variable(image, &runtime, &offsets, sizeof(offsets)) ||
		    offsets.is_free_threaded)
			return ", free-threaded,";
		python->layout.main_interpreter = offsets.first_interpreter + sizeof(void *);
		python->layout.first_thread = offsets.first_thread;
		python->gc_statistics = gc_statistics_of(&offsets, minor);
	}
	python->layout.main_interpreter += runtime.address;
	return NULL;
}

/* Compilers move the loop's rare paths elsewhere, and in a stripped file only its jumps say where.
 */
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

void cpython_examine(struct cpython *python, struct image *image)
{
	struct symbol loop = {}, old_loop;
	const char *quirk;
	uint32_t version;

	python->is_examined = true;
	python->is_there = find_symbol(image, LOOP_NAME, &loop) ||
			   symbols_find_export(image, "PyEval_EvalFrameEx", &old_loop);
	if (!python->is_there)
		return;
	python->is_whole_image =
		starts_with(image->name, "python") || starts_with(image->name, "libpython");
	version = read_version(image);
	quirk = choose_layout(python, image, version);
	if (!quirk)
		find_loop_parts(python, image, &loop);
	else if (version)
		snprintf(python->problem, sizeof(python->problem), "Python %u.%u%s", version >> 24,
			 version >> 16 & 0xff, quirk);
	else
		snprintf(python->problem, sizeof(python->problem), "Python 3.8 or older (%.60s)",
			 image->name);
}

void cpython_cleanup(struct cpython *python)
{
	vec_free(&python->loop_parts);
}

bool cpython_is_loop(const struct cpython *python, const struct image *image, uint64_t address,
		     const char *function)
{
	uint64_t start = python->loop_parts.count ? cfi_function_range(image, address).start : 0;

	vec_for_each(part, &python->loop_parts) {
		if (*part == start)
			return true;
	}
	return starts_with(function, LOOP_NAME);
}

bool cpython_is_plumbing(const struct cpython *python, const char *function)
{
	/* Time in these is not the Python function's own doing. */
	static const char *const kept[] = { "gc_collect_main", "_PyGC_Collect",
					    "collect_with_callback", "take_gil" };

	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		if (starts_with(function, kept[i]))
			return false;
	}
	if (python->is_whole_image)
		return strcmp(function, "_start") != 0;
	return python->is_there && (starts_with(function, "Py") || starts_with(function, "_Py"));
}
