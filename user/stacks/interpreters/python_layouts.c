#include "stacks/interpreters/python_layouts.h"

#define FIRST_DESCRIBED_MINOR 13
#define DEFAULT_HEADER_BYTES 16
#define FREE_THREADED_HEADER_BYTES 32
#define CODE_VERSION 92
#define STATUS_IS_ACTIVE (1 << 4)
#define HOLDS_GIL_AFTER_STATUS (1ULL << 32) /* from 3.14, in the next field */
#define GC_STATISTICS_BYTES 24		    /* of one generation, up to 3.14 */

/*
 * main_interpreter is an offset into _PyRuntime here. Before 3.12 a code object has no version, so
 * another field stands in.
 */
/* clang-format off */
static const struct python_layout undescribed[] = {
	{ .minor_version = 9, .main_interpreter = 40, .first_thread = 8, .thread_id = 176, .top_frame = 24,
	  .first_local = 360, .ascii_data = 48, .unicode_data = 72,
	  .frame = { .size = 112, .previous = 24, .code = 32, .instruction = 104 },
	  .code = { .file = 104, .name = 112, .qualified_name = 112, .first_line = 40,
		    .line_table = 120, .version = 40 } },
	{ .minor_version = 10, .main_interpreter = 40, .first_thread = 8, .thread_id = 176, .top_frame = 24,
	  .first_local = 352, .ascii_data = 48, .unicode_data = 72,
	  .frame = { .size = 104, .previous = 24, .code = 32, .instruction = 96 },
	  .code = { .file = 104, .name = 112, .qualified_name = 112, .first_line = 40,
		    .line_table = 120, .version = 40 } },
	{ .minor_version = 11, .main_interpreter = 48, .first_thread = 16, .thread_id = 152, .top_frame = 56,
	  .frame_in_cframe = 8, .first_local = 72, .ascii_data = 48, .unicode_data = 72,
	  .frame = { .size = 72, .previous = 48, .code = 32, .instruction = 56, .marker = 68 },
	  .code = { .file = 112, .name = 120, .qualified_name = 128, .first_line = 72,
		    .line_table = 136, .version = 16, .bytecode = 184 } },
	{ .minor_version = 12, .main_interpreter = 48, .first_thread = 72, .thread_id = 136, .top_frame = 56,
	  .first_local = 72, .ascii_data = 40, .unicode_data = 56,
	  .frame = { .size = 72, .previous = 8, .code = 0, .instruction = 56, .marker = 70 },
	  .code = { .file = 112, .name = 120, .qualified_name = 128, .first_line = 68,
		    .line_table = 136, .version = 92, .bytecode = 192 } },
};
/* clang-format on */

/* _Py_DebugOffsets is a list of words, in groups that each begin with their struct's size. */
enum {
	FIRST_INTERPRETER = 5,
	NEXT_INTERPRETER = 8,
	FIRST_THREAD,
};

struct frame_offsets {
	uint64_t size, previous, code, instruction, first_local, owner;
	uint64_t stack_top, copy_index; /* from 3.14 */
};

struct code_offsets {
	uint64_t size, file, name, qualified_name, line_table, first_line, argument_count,
		local_names, local_kinds, bytecode;
	uint64_t copies; /* from 3.14 */
};

/* Which word of it has what, from 3.13. */
static const struct described {
	uint8_t gc, top_frame, thread_id, thread_status, frame, code, header_bytes, ascii_data;
	uint8_t gc_field; /* the collector's flag, or from 3.15 the pointer to its statistics */
	/* These two offsets are in a table of _asyncio's, which may be loaded later, or never. */
	uint16_t running_task, thread_tasks;
} described[] = {
	{ 10, 23, 24, 27, 28, 34, 44, 70, 72 },
	{ 11, 26, 27, 30, 31, 39, 50, 80, 82, 872, 880 },
	{ 11, 26, 30, 33, 39, 47, 58, 92, 98, 1032, 1048 },
};

/*
 * Up to 3.14, the counts of collections come just before the collector's flag. From 3.15 each
 * generation has a ring of statistics with an index after it, but for a free-threaded build.
 */
static void locate_gc_counts(struct python_layout *layout, uint64_t field)
{
	static const uint16_t counts[][PYTHON_GENERATIONS] = { { 0, GC_STATISTICS_BYTES,
								 2 * GC_STATISTICS_BYTES },
							       { 704, 904, 1104 },
							       { 16, 88, 160 } };
	bool has_rings = layout->minor_version >= 15;

	layout->gc_statistics =
		has_rings ? field : field - (uint64_t)PYTHON_GENERATIONS * GC_STATISTICS_BYTES;
	memcpy(layout->gc_counts, counts[has_rings ? 1 + !!layout->header_extra : 0],
	       sizeof(*counts));
}

static void read_table(struct cpython *python, const struct described *words, const uint64_t *table)
{
	const struct frame_offsets *frame = (const void *)&table[words->frame];
	const struct code_offsets *code = (const void *)&table[words->code];
	struct python_layout *layout = &python->layout;
	uint8_t extra = table[words->header_bytes] - DEFAULT_HEADER_BYTES;

	layout->main_interpreter = table[FIRST_INTERPRETER] + sizeof(void *);
	layout->next_interpreter = table[NEXT_INTERPRETER];
	layout->first_thread = table[FIRST_THREAD];
	layout->thread_id = table[words->thread_id];
	layout->top_frame = table[words->top_frame];
	layout->running_task = words->running_task;
	layout->first_local = frame->first_local;
	layout->header_extra = extra;
	layout->frame =
		(typeof(layout->frame)){ frame->first_local, frame->previous,
					 frame->code,	     frame->instruction,
					 frame->owner,	     extra ? frame->copy_index : 0 };
	layout->code = (typeof(layout->code)){ code->file,	     code->name,
					       code->qualified_name, code->first_line,
					       code->line_table,     CODE_VERSION + extra,
					       code->bytecode,	     extra ? code->copies : 0 };
	layout->ascii_data = table[words->ascii_data];
	layout->unicode_data = layout->ascii_data + 2 * sizeof(uint64_t);
	locate_gc_counts(layout, table[words->gc] + table[words->gc_field]);
	python->thread_status = table[words->thread_status];
	python->thread_tasks = words->thread_tasks;
}

const char *python_layouts_fill(struct cpython *python, uint32_t minor, uint64_t runtime,
				const uint64_t table[DEBUG_OFFSET_WORDS])
{
	struct python_layout *layout = &python->layout;

	if (minor < FIRST_DESCRIBED_MINOR) {
		*layout = undescribed[minor - PYTHON_OLDEST_MINOR];
		python->gil_holder = runtime + (minor == 11 ? 576 : 568);
		python->thread_status = minor == 12 ? 24 : 0;
	} else {
		const struct described *words = &described[minor - FIRST_DESCRIBED_MINOR];
		uint64_t header_bytes = table[words->header_bytes];

		if (header_bytes == FREE_THREADED_HEADER_BYTES && minor == 13)
			return ", free-threaded,";
		if (header_bytes != FREE_THREADED_HEADER_BYTES &&
		    header_bytes != DEFAULT_HEADER_BYTES)
			return ", with objects of an unknown kind,";
		layout->minor_version = minor;
		read_table(python, words, table);
	}
	layout->main_interpreter += runtime;
	python->holds_gil_flag = layout->header_extra ? HOLDS_GIL_AFTER_STATUS : STATUS_IS_ACTIVE;
	python->frame_in_generator = minor == 11  ? 80
				     : minor > 11 ? python_field(layout, 0, 72)
						  : 0;
	return NULL;
}
