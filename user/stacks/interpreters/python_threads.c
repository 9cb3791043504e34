#include "stacks/interpreters/python_threads.h"

#include <xxhash.h>

#include "python_frame.h"
#include "stacks/interpreters/cpython.h"
#include "stacks/interpreters/python_code.h"

#define MAX_THREADS 65536
#define STATUS_ACTIVE (1 << 4) /* from 3.12, a thread has this while it holds the GIL */
#define OBJECT_BYTES (256 + 8) /* any 8-bit offset is within it */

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

static struct script_thread read_thread(const struct script_reader *reader, uint64_t state,
					uint64_t gil_holder)
{
	const struct cpython *python = cpython_of(reader->file);
	const struct python_layout *layout = &python->layout;
	struct script_thread thread = { read_word(reader, state + layout->top_frame),
					state == gil_holder };

	if (layout->minor_version == 11 || layout->minor_version == 12)
		thread.top_frame = read_word(reader, thread.top_frame + layout->frame_in_cframe);
	if (python->thread_status)
		thread.holds_gil = read_word(reader, state + python->thread_status) & STATUS_ACTIVE;
	return thread;
}

void python_threads_list(struct script_reader *reader)
{
	const struct cpython *python = cpython_of(reader->file);
	const struct python_layout *layout = &python->layout;
	uint64_t interpreter = read_word(reader, layout->main_interpreter + reader->load_bias);
	uint64_t state = read_word(reader, interpreter + layout->first_thread);
	uint64_t gil_holder =
		python->gil_holder ? read_word(reader, python->gil_holder + reader->load_bias) : 0;

	for (int i = 0; state && i < MAX_THREADS; i++) {
		uint64_t id = read_word(reader, state + layout->thread_id);
		struct script_thread *thread =
			table_get(&reader->threads, &id, struct script_thread);

		/* The state of a thread that has yet to start can have its creator's id. */
		if (!thread->top_frame)
			*thread = read_thread(reader, state, gil_holder);
		state = read_word(reader, state + PYTHON_THREAD_NEXT);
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

/* A string's state has its bytes per character in bits 2 to 4, and in bit 6 whether it is ASCII. */
static struct python_text text_of_string(const struct script_reader *reader, uint64_t string)
{
	const struct python_layout *layout = &cpython_of(reader->file)->layout;
	uint64_t state = read_word(reader, string + PYTHON_STRING_STATE), width = state >> 2 & 7;

	return (struct python_text){
		string + (state >> 6 & 1 ? layout->ascii_data : layout->unicode_data),
		read_word(reader, string + PYTHON_OBJECT_LENGTH) * width, width
	};
}

/* A frame that is being pushed or popped can point at anything. */
static bool is_code(const struct script_reader *reader, const uint8_t *object)
{
	char name[sizeof("code")];

	return read_bytes(reader,
			  read_word(reader, word_at(object, PYTHON_OBJECT_TYPE) + PYTHON_TYPE_NAME),
			  name, sizeof(name)) &&
	       memcmp(name, "code", sizeof(name)) == 0;
}

static void describe(struct script_reader *reader, const uint8_t *code, uint64_t id)
{
	const struct python_layout *layout = &cpython_of(reader->file)->layout;
	uint64_t line_table = word_at(code, layout->code.line_table);
	struct python_code_event event = {
		.head = { .pid = reader->pid, .target.space = reader->space },
		.id = id,
		.first_line = (int32_t)word_at(code, layout->code.first_line),
		.minor_version = layout->minor_version,
		.parts = { text_of_string(reader, word_at(code, layout->code.qualified_name)),
			   text_of_string(reader, word_at(code, layout->code.file)),
			   { line_table + PYTHON_BYTES_DATA,
			     read_word(reader, line_table + PYTHON_OBJECT_LENGTH), 1 } },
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
	const struct python_layout *layout = &cpython_of(reader->file)->layout;
	uint8_t code[OBJECT_BYTES] = {};
	uint64_t key[5];

	if (!read_bytes(reader, address, code, PYTHON_CODE_BYTES))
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
	if (!python_codes_have(reader->state, frame->code) && is_code(reader, code))
		describe(reader, code, frame->code);
	return true;
}

enum unwind_result python_threads_read_frames(struct script_reader *reader,
					      const struct script_thread *thread,
					      script_frame_vec *frames)
{
	const struct python_layout *layout = &cpython_of(reader->file)->layout;
	uint8_t object[OBJECT_BYTES] = {};

	for (uint64_t next = thread->top_frame; next;
	     next = word_at(object, layout->frame.previous)) {
		struct script_frame frame = {};
		uint64_t code;

		if (frames->count == PYTHON_MAX_FRAMES)
			return UNWIND_TRUNCATED;
		if (!read_bytes(reader, next, object, layout->frame.size))
			return UNWIND_BROKEN;
		code = python_frame_code(word_at(object, layout->frame.code));
		frame.offset_bytes = python_frame_offset_bytes(
			layout, word_at(object, layout->frame.instruction), code);
		frame.is_entry = python_frame_is_entry(layout, object[layout->frame.marker]);
		if (python_frame_has_code(layout, frame.is_entry) &&
		    !identify(reader, code, &frame))
			return UNWIND_BROKEN;
		vec_push(frames, frame);
	}
	return UNWIND_COMPLETE;
}
