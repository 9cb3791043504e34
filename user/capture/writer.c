#include "capture/writer.h"

#include <xxhash.h>
#include <zstd.h>

#include "capture/format.h"
#include "capture/schema.h"

#define ZSTD_LEVEL 1
#define VARINT_MAX_BYTES 10

static void write_bytes(struct capture_writer *writer, const void *bytes, size_t size_bytes)
{
	for (size_t done = 0; done < size_bytes && !writer->failure;) {
		ssize_t written = write(writer->fd, (const char *)bytes + done, size_bytes - done);

		if (written < 0) {
			writer->failure = errno;
			return;
		}
		done += written;
		writer->file_bytes += written;
	}
}

static void write_header(struct capture_writer *writer)
{
	struct capture_header header = { .magic = CAPTURE_MAGIC, .version = CAPTURE_VERSION };

	header.checksum = XXH32(&header, offsetof(struct capture_header, checksum), 0);
	write_bytes(writer, &header, sizeof(header));
}

void capture_writer_init(struct capture_writer *writer, int fd)
{
	*writer = (struct capture_writer){ .fd = fd, .zstd = ZSTD_createCCtx() };
	dictionary_init(&writer->dictionary);
	write_header(writer);
}

static void forget_numbers(struct capture_writer *writer)
{
	vec_free(&writer->strings.numbers);
	vec_free(&writer->frames.numbers);
	vec_free(&writer->stacks.numbers);
	writer->strings = writer->frames = writer->stacks = (struct numbering){};
}

void capture_writer_cleanup(struct capture_writer *writer)
{
	forget_numbers(writer);
	dictionary_cleanup(&writer->dictionary);
	vec_free(&writer->pending);
	vec_free(&writer->chunk);
	vec_free(&writer->compressed);
	ZSTD_freeCCtx(writer->zstd);
}

int capture_flush(struct capture_writer *writer)
{
	size_t bound = ZSTD_compressBound(writer->chunk.count), size_bytes;
	struct chunk_header header;
	uint8_t *frame;

	if (!writer->chunk.count)
		return -writer->failure;
	frame = vec_reserve(&writer->compressed, sizeof(header) + bound) + sizeof(header);
	size_bytes = ZSTD_compressCCtx(writer->zstd, frame, bound, writer->chunk.items,
				       writer->chunk.count, ZSTD_LEVEL);
	writer->chunk.count = 0;
	writer->previous_ns = 0;
	if (ZSTD_isError(size_bytes)) {
		writer->failure = ENOMEM;
		return -ENOMEM;
	}
	header = (struct chunk_header){ size_bytes, XXH32(frame, size_bytes, 0) };
	memcpy(writer->compressed.items, &header, sizeof(header));
	write_bytes(writer, writer->compressed.items, sizeof(header) + size_bytes);
	return -writer->failure;
}

static uint8_t *put_varint(uint8_t *to, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*to++ = value | 0x80;
	*to++ = value;
	return to;
}

static void put_record(struct capture_writer *writer, enum record_type type, const void *body,
		       size_t size_bytes)
{
	uint8_t head[2 * VARINT_MAX_BYTES];

	vec_append(&writer->chunk, head, put_varint(put_varint(head, type), size_bytes) - head);
	vec_append(&writer->chunk, body, size_bytes);
	if (writer->chunk.count >= CHUNK_TARGET_BYTES)
		capture_flush(writer);
}

static void field_appends(struct capture_writer *writer, const struct record *record)
{
	uint8_t body[(RECORD_MAX_FIELDS + 2) * VARINT_MAX_BYTES], *end = body;
	const struct record_schema *schema = &record_schemas[record->type];
	size_t count = schema->field_count;

	if (schema->lifetime != LIFETIME_DEFINITION) {
		uint64_t start_ns = writer->rotated_ns ?: writer->origin_ns;
		uint64_t time_ns = MAX(record->time_ns, start_ns) - start_ns;
		uint64_t step_ns = time_ns - writer->previous_ns;

		/* Zigzag, since a record may be earlier than the one before it. */
		end = put_varint(end, step_ns << 1 ^ -(step_ns >> 63));
		end = put_varint(end, record->process);
		writer->previous_ns = time_ns;
	}
	while (count && !record->fields[count - 1])
		count--;
	for (size_t i = 0; i < count; i++)
		end = put_varint(end, record->fields[i]);
	put_record(writer, record->type, body, end - body);
}

static uint32_t *number_of(struct numbering *numbering, uint32_t id)
{
	while (numbering->numbers.count <= id)
		vec_push(&numbering->numbers, 0);
	return &numbering->numbers.items[id];
}

static uint32_t put_string(struct capture_writer *writer, uint32_t id)
{
	const char *text = dictionary_string(&writer->dictionary, id);
	uint32_t *number = number_of(&writer->strings, id);

	if (id && !*number) {
		put_record(writer, RECORD_STRING, text, strlen(text));
		*number = ++writer->strings.count;
	}
	return *number;
}

static uint32_t put_frame(struct capture_writer *writer, uint32_t id)
{
	const struct frame *frame = &writer->dictionary.frames.items[id];
	uint32_t *number = number_of(&writer->frames, id);

	if (id && !*number) {
		struct record record = { RECORD_FRAME,
					 .frame = { frame->function, frame->module, frame->file,
						    frame->line, frame->kind } };

		record_for_each(string, &record, FIELD_STRING)
			*string = put_string(writer, *string);
		field_appends(writer, &record);
		*number = ++writer->frames.count;
	}
	return *number;
}

static uint32_t put_stack(struct capture_writer *writer, uint32_t stack)
{
	struct numbering *stacks = &writer->stacks;

	for (uint32_t id = stack; id && !*number_of(stacks, id);
	     id = dictionary_caller(&writer->dictionary, id))
		vec_push(&writer->pending, id);
	while (writer->pending.count) {
		uint32_t id = writer->pending.items[--writer->pending.count];
		struct stack_node node = writer->dictionary.stacks.items[id];
		uint32_t frame = put_frame(writer, node.frame);

		field_appends(writer, &(struct record){ RECORD_STACK,
							.stack = { *number_of(stacks, node.caller),
								   frame } });
		*number_of(stacks, id) = ++stacks->count;
	}
	return *number_of(stacks, stack);
}

static void put_event(struct capture_writer *writer, struct record *record)
{
	record_for_each(string, record, FIELD_STRING)
		*string = put_string(writer, *string);
	record_for_each(stack, record, FIELD_STACK)
		*stack = put_stack(writer, *stack);
	field_appends(writer, record);
}

void capture_write(struct capture_writer *writer, const struct record *record)
{
	struct record copy = *record;

	if (writer->rotation_state)
		rotation_state_note(writer->rotation_state, record);
	put_event(writer, &copy);
}

static void put_repeated(void *context, struct record *record)
{
	struct capture_writer *writer = context;

	if (record->type == RECORD_SESSION)
		record->session.start_unix_ns =
			clock_read_ns(CLOCK_REALTIME) - (now_ns() - writer->rotated_ns);
	put_event(writer, record);
}

void capture_rotate(struct capture_writer *writer, int fd, uint64_t time_ns)
{
	dictionary_sweep(&writer->dictionary, &writer->strings.numbers);
	forget_numbers(writer);
	writer->fd = fd;
	writer->file_bytes = 0;
	writer->rotated_ns = time_ns;
	write_header(writer);
	put_event(writer, &(struct record){ RECORD_RESUMED, .resumed = { ++writer->rotations } });
	rotation_state_replay(writer->rotation_state, put_repeated, writer);
}
