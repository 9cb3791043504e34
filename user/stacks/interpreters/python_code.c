#include "stacks/interpreters/python_code.h"

#include <unistr.h>

#include "base/proc.h"

#define MAX_FETCHED_BYTES (4 << 20)
#define NO_LINE_3_10 (-128)
#define PACKAGE_FILE "__init__.py"

/* The codes of the location table, from 3.11. Lower ones keep the line, and have one more byte. */
enum location_code {
	LOCATION_SAME_LINE = 10, /* and the next two add 1 and 2 */
	LOCATION_LINE_ONLY = 13,
	LOCATION_LONG,
	LOCATION_NONE,
};

struct line_run {
	uint32_t end_bytes;
	uint32_t line; /* 0 for instructions that belong to none */
};

struct python_code {
	struct frame frame; /* at its first line */
	vec(struct line_run) runs;
};

typedef vec(uint64_t) code_id_vec;

static void add_run(struct python_code *code, uint32_t size_bytes, uint32_t line)
{
	uint32_t end_bytes = size_bytes + (code->runs.count ? vec_last(&code->runs)->end_bytes : 0);

	if (code->runs.count && vec_last(&code->runs)->line == line)
		code->runs.count--;
	vec_push(&code->runs, { end_bytes, line });
}

/* Pairs of a size and a change of line, which 3.9 applies after those bytes, and 3.10 before. */
static void decode_pairs(struct python_code *code, const byte_vec *table, uint32_t minor_version)
{
	uint32_t line = code->frame.line;

	for (size_t i = 0; i + 1 < table->count; i += 2) {
		int change = table->items[i + 1] - (table->items[i + 1] > INT8_MAX ? 256 : 0);

		if (minor_version == 10 && change == NO_LINE_3_10) {
			add_run(code, table->items[i], 0);
			continue;
		}
		add_run(code, table->items[i], minor_version == 10 ? line + change : line);
		line += change;
	}
	if (minor_version == 9)
		add_run(code, INT32_MAX, line);
}

/* Six bits to a byte, lowest first, and the lowest of all is the sign. */
static uint32_t read_change(const byte_vec *table, size_t at)
{
	uint32_t value = 0;

	for (int shift = 0; at < table->count && shift < 32; shift += 6) {
		value |= (uint32_t)(table->items[at] & 63) << shift;
		if (!(table->items[at++] & 64))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* An entry's first byte alone has its top bit set. It holds a code, and a count of instructions. */
static void decode_locations(struct python_code *code, const byte_vec *table)
{
	uint32_t line = code->frame.line;

	for (size_t i = 0; i < table->count; i++) {
		uint32_t kind = table->items[i] >> 3 & 15;

		if (table->items[i] < 0x80)
			continue;
		if (kind == LOCATION_LINE_ONLY || kind == LOCATION_LONG)
			line += read_change(table, i + 1);
		else if (kind >= LOCATION_SAME_LINE && kind != LOCATION_NONE)
			line += kind - LOCATION_SAME_LINE;
		add_run(code, 2 * ((table->items[i] & 7) + 1), kind == LOCATION_NONE ? 0 : line);
	}
}

/* The kernel cannot read a page that the process has never touched, as a frozen module's may be. */
static byte_vec take_part(const struct python_code_event *event, enum python_code_part part,
			  const uint8_t **copied)
{
	const struct python_text *text = &event->parts[part];
	byte_vec bytes = {};

	if (text->is_copied) {
		vec_append(&bytes, *copied, text->size_bytes);
		*copied += text->size_bytes;
	} else if (text->size_bytes <= MAX_FETCHED_BYTES) {
		vec_reserve(&bytes, text->size_bytes);
		bytes.count = proc_read_memory((pid_t)event->head.pid, text->address, bytes.items,
					       text->size_bytes);
	}
	return bytes;
}

char *python_text_decode(const uint8_t *bytes, size_t size_bytes, size_t width)
{
	byte_vec utf8 = {};

	for (size_t i = 0; width && width <= sizeof(ucs4_t) && i + width <= size_bytes;
	     i += width) {
		ucs4_t character = 0;
		int length;

		memcpy(&character, bytes + i, width);
		length = u8_uctomb(vec_reserve(&utf8, utf8.count + 4) + utf8.count, character, 4);
		if (length > 0)
			utf8.count += length;
		else
			vec_push(&utf8, 0xff);
	}
	vec_push(&utf8, 0);
	return (char *)utf8.items;
}

static uint32_t take_string(struct dictionary *dictionary, const struct python_code_event *event,
			    enum python_code_part part, const uint8_t **copied)
{
	scoped(vec) byte_vec bytes = take_part(event, part, copied);
	scoped(memory) char *text =
		python_text_decode(bytes.items, bytes.count, event->parts[part].character_bytes);

	return dictionary_add_string(dictionary, text);
}

static const char *module_of(const char *file)
{
	const char *name = lbasename(file);

	if (strcmp(name, PACKAGE_FILE) == 0 && name > file) {
		for (name--; name > file && name[-1] != '/';)
			name--;
	}
	return name;
}

void python_codes_add(void *state, struct dictionary *dictionary, const struct event *head)
{
	const struct python_code_event *event = (const void *)head;
	struct python_codes *codes = state;
	struct python_code *code = table_get(&codes->by_id, &event->id, struct python_code);
	const uint8_t *copied = event->data;
	scoped(vec) byte_vec table = {};

	if (code->frame.kind)
		return;
	vec_push(table_get(&codes->by_space, &event->head.target.space, code_id_vec), event->id);
	code->frame.kind = FRAME_PYTHON;
	code->frame.line = MAX(event->first_line, 0);
	code->frame.function = take_string(dictionary, event, PYTHON_NAME, &copied)
				       ?: dictionary_add_string(dictionary, "[python]");
	code->frame.file = take_string(dictionary, event, PYTHON_FILE, &copied);
	code->frame.module = dictionary_add_string(
		dictionary, module_of(dictionary_string(dictionary, code->frame.file)));
	table = take_part(event, PYTHON_LINE_TABLE, &copied);
	if (table.count < event->parts[PYTHON_LINE_TABLE].size_bytes)
		return;
	if (event->minor_version <= 10)
		decode_pairs(code, &table, event->minor_version);
	else
		decode_locations(code, &table);
}

uint32_t python_codes_frame(const void *state, struct dictionary *dictionary,
			    const struct script_frame *frame)
{
	const struct python_codes *codes = state;
	const struct python_code *code = table_find(&codes->by_id, &frame->code);
	struct frame place;
	size_t run;

	if (!code)
		return 0;
	place = code->frame;
	run = vec_count_until(&code->runs, end_bytes, (uint32_t)frame->offset_bytes);
	/* A frame that has not started has a negative offset. */
	if (frame->offset_bytes >= 0)
		place.line = run < code->runs.count ? code->runs.items[run].line : 0;
	return dictionary_add_frame(dictionary, &place);
}

void python_codes_forget(void *state, uint32_t space)
{
	struct python_codes *codes = state;
	code_id_vec *ids = table_find(&codes->by_space, &space);

	if (!ids)
		return;
	vec_for_each(id, ids) {
		struct python_code *code = table_find(&codes->by_id, id);

		vec_free(&code->runs);
		table_remove(&codes->by_id, code);
	}
	vec_free(ids);
	table_remove(&codes->by_space, ids);
}

void python_codes_cleanup(void *state)
{
	struct python_codes *codes = state;

	table_for_each(code_id_vec, ids, &codes->by_space)
		python_codes_forget(codes, *(const uint32_t *)table_key(ids));
}
