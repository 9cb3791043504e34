#include "stacks/interpreters/python_threads.h"

#include <xxhash.h>

#include "python_frame.h"
#include "stacks/interpreters/cpython.h"
#include "stacks/interpreters/python_code.h"

#define MAX_THREADS 65536
#define MAX_INTERPRETERS 1024
#define MAX_TASK_FRAMES 500000 /* of a thread, with one more for each task */
#define MAX_TASK_NAME_BYTES 256
#define OBJECT_BYTES (256 + 8) /* any 8-bit offset is within it */

#define TASK_LINK 152
#define INT_FIRST_DIGIT 24
#define FRAME_STACK_TOP 64

static bool read_bytes(const struct script_reader *reader, uint64_t address, void *buffer,
		       size_t size_bytes)
{
	return pread(reader->memory, buffer, size_bytes, (off_t)address) == (ssize_t)size_bytes;
}

/* 0 if it cannot be read. */
static uint64_t read_word(const struct script_reader *reader, uint64_t address)
{
	uint64_t word;

	return read_bytes(reader, address, &word, sizeof(word)) ? word : 0;
}

static uint64_t word_at(const uint8_t *object, uint8_t offset)
{
	uint64_t word;

	memcpy(&word, object + offset, sizeof(word));
	return word;
}

static const struct python_layout *layout_of(const struct script_reader *reader)
{
	return &cpython_of(reader->file)->layout;
}

static uint64_t read_field(const struct script_reader *reader, uint64_t object, uint64_t offset)
{
	return read_word(reader, python_field(layout_of(reader), object, offset));
}

static uint64_t top_frame_of(const struct script_reader *reader, uint64_t state)
{
	const struct python_layout *layout = layout_of(reader);
	uint64_t frame = read_word(reader, state + layout->top_frame);

	if (layout->minor_version == 11 || layout->minor_version == 12)
		return read_word(reader, frame + layout->frame_in_cframe);
	if (python_has_base_frames(layout) && !read_word(reader, frame + layout->frame.previous))
		return 0;
	return frame;
}

static bool holds_gil(const struct script_reader *reader, uint64_t state)
{
	const struct cpython *python = cpython_of(reader->file);

	if (python->thread_status)
		return read_word(reader, state + python->thread_status) & python->holds_gil_flag;
	return read_word(reader, python->gil_holder + reader->load_bias) == state;
}

/* The state of a thread that has yet to start can have its creator's id, but it has no frames. */
static void add_state(struct script_reader *reader, uint64_t state)
{
	uint64_t id = read_word(reader, state + layout_of(reader)->thread_id);
	struct script_thread *thread = table_get(&reader->threads, &id, struct script_thread);

	thread->holds_gil |= holds_gil(reader, state);
	if (!thread->top_frames[0]) {
		thread->top_frames[0] = top_frame_of(reader, state);
		thread->state = state;
	} else if (!thread->top_frames[1]) {
		thread->top_frames[1] = top_frame_of(reader, state);
	}
}

address_vec python_interpreters(const struct script_reader *reader)
{
	const struct python_layout *layout = layout_of(reader);
	uint64_t next =
		read_word(reader, layout->main_interpreter + reader->load_bias - sizeof(uint64_t));
	address_vec interpreters = {};

	for (; next && interpreters.count < MAX_INTERPRETERS;
	     next = read_word(reader, next + layout->next_interpreter))
		vec_push(&interpreters, next);
	return interpreters;
}

void python_threads_list(struct script_reader *reader)
{
	scoped(vec) address_vec interpreters = python_interpreters(reader);
	int count = 0;

	vec_for_each(interpreter, &interpreters) {
		for (uint64_t state =
			     read_word(reader, *interpreter + layout_of(reader)->first_thread);
		     state && count++ < MAX_THREADS;
		     state = read_word(reader, state + PYTHON_THREAD_NEXT))
			add_state(reader, state);
	}
}

static bool copy_text(const struct script_reader *reader, struct python_text *text,
		      size_t max_bytes, byte_vec *event)
{
	text->is_copied =
		text->size_bytes <= max_bytes &&
		read_bytes(reader, text->address,
			   vec_reserve(event, event->count + text->size_bytes) + event->count,
			   text->size_bytes);
	if (text->is_copied)
		event->count += text->size_bytes;
	return text->is_copied;
}

static struct python_text text_of_string(const struct script_reader *reader, uint64_t string)
{
	return python_string_text(layout_of(reader), string,
				  read_field(reader, string, PYTHON_STRING_STATE),
				  read_field(reader, string, PYTHON_OBJECT_LENGTH));
}

static bool has_type(const struct script_reader *reader, uint64_t object, const char *wanted)
{
	uint64_t type = read_field(reader, object, PYTHON_OBJECT_TYPE);
	char name[sizeof("coroutine")];
	size_t size_bytes = MIN(strlen(wanted) + 1, sizeof(name));

	return read_bytes(reader, read_field(reader, type, PYTHON_TYPE_NAME), name, size_bytes) &&
	       memcmp(name, wanted, size_bytes) == 0;
}

static void describe(struct script_reader *reader, const uint8_t *code, uint64_t id)
{
	const struct python_layout *layout = layout_of(reader);
	uint64_t line_table = word_at(code, layout->code.line_table);
	struct python_code_event event = {
		.head = { .pid = reader->pid, .target.space = reader->space },
		.id = id,
		.first_line = (int32_t)word_at(code, layout->code.first_line),
		.minor_version = layout->minor_version,
		.parts = { text_of_string(reader, word_at(code, layout->code.qualified_name)),
			   text_of_string(reader, word_at(code, layout->code.file)),
			   { python_field(layout, line_table, PYTHON_BYTES_DATA),
			     read_field(reader, line_table, PYTHON_OBJECT_LENGTH), 1 } },
	};
	scoped(vec) byte_vec bytes = {};

	vec_append(&bytes, &event, sizeof(event));
	if (!copy_text(reader, &event.parts[PYTHON_NAME], PYTHON_MAX_NAME_BYTES, &bytes) ||
	    !copy_text(reader, &event.parts[PYTHON_FILE], PYTHON_MAX_NAME_BYTES, &bytes))
		return;
	copy_text(reader, &event.parts[PYTHON_LINE_TABLE], PYTHON_MAX_LINE_TABLE_BYTES, &bytes);
	python_codes_add(reader->state, reader->dictionary,
			 memcpy(bytes.items, &event, sizeof(event)));
}

/* Sets the frame's code, which stays 0 if it has none to show. */
static bool identify(struct script_reader *reader, uint64_t address, struct script_frame *frame)
{
	const struct python_layout *layout = layout_of(reader);
	uint8_t code[OBJECT_BYTES] = {};
	uint64_t key[5];

	if (!read_bytes(reader, address, code, python_field(layout, 0, PYTHON_CODE_BYTES)))
		return false;
	key[0] = address;
	key[1] = word_at(code, layout->code.name);
	key[2] = word_at(code, layout->code.file);
	key[3] = word_at(code, layout->code.line_table);
	key[4] = (uint32_t)word_at(code, layout->code.first_line);
	/* The frame that 3.13 puts under each __init__ has that for its file's name too. */
	if (key[1] == key[2])
		return true;
	frame->code = XXH3_64bits_withSeed(key, sizeof(key), reader->pid);
	/* A frame that is being pushed or popped can point at anything. */
	if (!python_codes_have(reader->state, frame->code) && has_type(reader, address, "code"))
		describe(reader, code, frame->code);
	return true;
}

/* From a copy of the frame. Returns false if its code cannot be read. */
static bool add_frame(struct script_reader *reader, const uint8_t *object, script_frame_vec *frames)
{
	const struct python_layout *layout = layout_of(reader);
	uint64_t code = python_frame_reference(word_at(object, layout->frame.code));
	uint64_t bytecode = code + layout->code.bytecode;
	uint32_t index = word_at(object, layout->frame.copy_index);
	struct script_frame frame = { .is_entry = python_frame_is_entry(
					      layout, object[layout->frame.marker]) };

	if (layout->header_extra && index)
		bytecode = read_word(
			reader,
			python_bytecode_slot(read_word(reader, code + layout->code.copies), index));
	frame.offset_bytes = python_frame_offset_bytes(
		layout, word_at(object, layout->frame.instruction), bytecode);
	if (python_frame_has_code(layout, frame.is_entry) && !identify(reader, code, &frame))
		return false;
	vec_push(frames, frame);
	return true;
}

static enum unwind_result read_chain(struct script_reader *reader, uint64_t next,
				     script_frame_vec *frames)
{
	const struct python_layout *layout = layout_of(reader);
	uint8_t object[OBJECT_BYTES] = {};

	while (next) {
		if (frames->count == PYTHON_MAX_FRAMES)
			return UNWIND_TRUNCATED;
		if (!read_bytes(reader, next, object, layout->frame.size))
			return UNWIND_BROKEN;
		next = word_at(object, layout->frame.previous);
		if ((next || !python_has_base_frames(layout)) && !add_frame(reader, object, frames))
			return UNWIND_BROKEN;
	}
	return UNWIND_COMPLETE;
}

enum unwind_result python_threads_read_frames(struct script_reader *reader,
					      const struct script_thread *thread,
					      script_frame_vec *frames)
{
	enum unwind_result result = read_chain(reader, thread->top_frames[0], frames);

	return result == UNWIND_COMPLETE ? read_chain(reader, thread->top_frames[1], frames)
					 : result;
}

static uint32_t name_task(const struct script_reader *reader, uint64_t task)
{
	uint64_t name = read_field(reader, task, PYTHON_TASK_NAME);
	struct python_text text = text_of_string(reader, name);
	scoped(memory) char *decoded = NULL;
	scoped(vec) byte_vec bytes = {};

	text.size_bytes = MIN(text.size_bytes, MAX_TASK_NAME_BYTES);
	if (has_type(reader, name, "int"))
		decoded = string_printf("Task-%u",
					(uint32_t)read_field(reader, name, INT_FIRST_DIGIT));
	else if (has_type(reader, name, "str") &&
		 copy_text(reader, &text, MAX_TASK_NAME_BYTES, &bytes))
		decoded = python_text_decode(bytes.items, bytes.count, text.character_bytes);
	return dictionary_add_string(reader->dictionary, decoded ?: "");
}

/* A suspended coroutine has what it awaits on the top of its stack. From 3.15 a null follows it. */
static void add_awaited(struct script_reader *reader, uint64_t coroutine, script_frame_vec *frames)
{
	const struct cpython *python = cpython_of(reader->file);
	uint64_t depth_bytes = (python->layout.minor_version >= 15 ? 2 : 1) * sizeof(uint64_t);
	uint8_t object[OBJECT_BYTES] = {};
	scoped(vec) script_frame_vec outer_first = {};

	while (outer_first.count < PYTHON_MAX_FRAMES && has_type(reader, coroutine, "coroutine") &&
	       read_bytes(reader, coroutine + python->frame_in_generator, object,
			  python->layout.frame.size) &&
	       add_frame(reader, object, &outer_first))
		coroutine = python_frame_reference(
			read_word(reader, word_at(object, FRAME_STACK_TOP) - depth_bytes));
	while (outer_first.count)
		vec_push(frames, outer_first.items[--outer_first.count]);
}

void python_threads_list_tasks(struct script_reader *reader, const struct script_thread *thread,
			       script_task_vec *tasks)
{
	const struct cpython *python = cpython_of(reader->file);
	uint64_t head = thread->state + python->thread_tasks, link = head;
	uint64_t running = read_word(reader, thread->state + python->layout.running_task);

	for (size_t frames = 0; python->thread_tasks && frames < MAX_TASK_FRAMES; frames++) {
		struct script_task task = {};
		uint64_t address;

		link = read_word(reader, link);
		address = link - python_field(&python->layout, 0, TASK_LINK);
		if (!link || link == head)
			return;
		if (address == running)
			continue;
		add_awaited(reader, read_field(reader, address, PYTHON_TASK_COROUTINE),
			    &task.frames);
		frames += task.frames.count;
		task.name = name_task(reader, address);
		if (task.frames.count)
			vec_push(tasks, task);
	}
}
