#include "capture/reader.h"

#include <xxhash.h>
#include <zstd.h>

#include "capture/format.h"
#include "capture/schema.h"

struct cursor {
	const uint8_t *next;
	size_t left_bytes;
	bool failed; /* sticky, so that one check covers a whole record */
};

static inline uint64_t read_varint(struct cursor *cursor)
{
	uint64_t value = 0;

	for (int shift = 0; shift < 64 && cursor->left_bytes; shift += 7) {
		uint8_t byte = *cursor->next++;

		cursor->left_bytes--;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor->failed = true;
	return 0;
}

/* An id of the file's becomes the dictionary's. */
static uint64_t read_field(const struct capture_reader *reader, struct cursor *cursor,
			   enum field_kind kind)
{
	uint64_t value = read_varint(cursor);
	const id_vec *ids;

	if (kind != FIELD_STRING && kind != FIELD_FRAME && kind != FIELD_STACK)
		return value;
	ids = kind == FIELD_STRING  ? &reader->strings
	      : kind == FIELD_FRAME ? &reader->frames
				    : &reader->stacks;
	cursor->failed |= value >= ids->count;
	return cursor->failed ? 0 : ids->items[value];
}

static bool define_stack(struct capture_reader *reader, uint32_t caller, uint32_t frame)
{
	uint32_t id = dictionary_add_stack(reader->dictionary, caller, frame);

	vec_push(&reader->stacks, id);
	while (reader->depths.count <= id)
		vec_push(&reader->depths, 0);
	reader->depths.items[id] = reader->depths.items[caller] + 1;
	return frame && reader->depths.items[id] <= CAPTURE_MAX_STACK_DEPTH;
}

static void define_frame(struct capture_reader *reader, const struct record *record)
{
	struct frame frame = { record->frame.function, record->frame.module, record->frame.file,
			       record->frame.line, record->frame.kind };

	vec_push(&reader->frames, dictionary_add_frame(reader->dictionary, &frame));
}

/* Unknown types and extra fields come from a later version, and are skipped. Absent ones are 0. */
static bool read_record(struct capture_reader *reader, uint64_t type, struct cursor *body)
{
	const struct record_schema *schema;
	struct record record = reader->blank;

	record.type = type;
	if (type == RECORD_STRING) {
		vec_push(&reader->strings,
			 dictionary_add_bytes(reader->dictionary, (const char *)body->next,
					      body->left_bytes));
		return true;
	}
	if (type > RECORD_STACK) {
		uint64_t step = read_varint(body); /* zigzag: its lowest bit is the sign */

		record.time_ns = reader->previous_ns += step >> 1 ^ -(step & 1);
		record.process = read_varint(body);
	}
	if (type < RECORD_FRAME || type >= RECORD_TYPES)
		return !body->failed;
	schema = &record_schemas[type];
	for (size_t i = 0; i < schema->field_count && body->left_bytes; i++)
		record.fields[i] = read_field(reader, body, schema->fields[i].kind);
	if (body->failed)
		return false;
	if (type == RECORD_STACK)
		return define_stack(reader, record.stack.caller, record.stack.frame);
	if (type == RECORD_FRAME)
		define_frame(reader, &record);
	else
		reader->visit(reader->context, &record);
	return true;
}

static bool read_records(struct capture_reader *reader, struct cursor *chunk)
{
	reader->previous_ns = 0;
	while (chunk->left_bytes) {
		uint64_t type = read_varint(chunk), size_bytes = read_varint(chunk);
		struct cursor body = { .next = chunk->next, .left_bytes = size_bytes };

		if (chunk->failed || size_bytes > chunk->left_bytes ||
		    !read_record(reader, type, &body))
			return false;
		chunk->next += size_bytes;
		chunk->left_bytes -= size_bytes;
	}
	return true;
}

enum capture_ending capture_read_chunk(struct capture_reader *reader)
{
	struct chunk_header header;
	size_t header_bytes = fread(&header, 1, sizeof(header), reader->file);
	struct cursor chunk = { .next = reader->plain };

	if (header_bytes < sizeof(header))
		return header_bytes ? CAPTURE_CUT_SHORT : CAPTURE_WHOLE;
	if (header.stored_bytes > CHUNK_MAX_BYTES)
		return CAPTURE_DAMAGED;
	if (fread(reader->stored, 1, header.stored_bytes, reader->file) < header.stored_bytes)
		return CAPTURE_CUT_SHORT;
	if (XXH32(reader->stored, header.stored_bytes, 0) != header.checksum)
		return CAPTURE_DAMAGED;
	chunk.left_bytes = ZSTD_decompress(reader->plain, CHUNK_MAX_BYTES, reader->stored,
					   header.stored_bytes);
	if (ZSTD_isError(chunk.left_bytes) || !read_records(reader, &chunk))
		return CAPTURE_DAMAGED;
	return CAPTURE_GOES_ON;
}

static int read_header(FILE *file, const char *name, struct error *err)
{
	struct capture_header header = {};
	size_t size_bytes = fread(&header, 1, sizeof(header), file);

	if (ferror(file))
		return error_set(err, -errno,
				 "cannot read %s: %m; name a file that `opscope record` wrote",
				 name);
	if (size_bytes < sizeof(header) ||
	    memcmp(header.magic, CAPTURE_MAGIC, sizeof(header.magic)) != 0)
		return error_set(err, -EINVAL, "%s is %s; name a file that `opscope record` wrote",
				 name, size_bytes ? "not an opscope capture" : "empty");
	if (header.checksum != XXH32(&header, offsetof(struct capture_header, checksum), 0))
		return error_set(err, -EINVAL, "%s has a damaged header; copy or record it again",
				 name);
	if (header.version > CAPTURE_VERSION)
		return error_set(err, -ENOTSUP,
				 "%s has format version %u, and this opscope reads up to %d; "
				 "upgrade opscope",
				 name, header.version, CAPTURE_VERSION);
	return 0;
}

int capture_reader_open(struct capture_reader *reader, const char *name, struct error *err)
{
	reader->stored = xmalloc(CHUNK_MAX_BYTES);
	reader->plain = xmalloc(CHUNK_MAX_BYTES);
	vec_push(&reader->strings, 0);
	vec_push(&reader->frames, 0);
	vec_push(&reader->stacks, 0);
	vec_push(&reader->depths, 0);
	return read_header(reader->file, name, err);
}

void capture_reader_cleanup(struct capture_reader *reader)
{
	free(reader->stored);
	free(reader->plain);
	vec_free(&reader->strings);
	vec_free(&reader->frames);
	vec_free(&reader->stacks);
	vec_free(&reader->depths);
}

int capture_read(FILE *file, const char *name, struct dictionary *dictionary, record_visitor *visit,
		 void *context, struct error *err)
{
	scoped(capture_reader) struct capture_reader reader = { file, dictionary, visit, context };
	int result = capture_reader_open(&reader, name, err);

	if (result)
		return result;
	while ((result = capture_read_chunk(&reader)) == CAPTURE_GOES_ON)
		;
	return result;
}
