#include "capture/writer.h"

#include <errno.h>
#include <xxhash.h>
#include <zstd.h>

#include "capture/format.h"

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

void capture_writer_init(struct capture_writer *writer, int fd)
{
	struct capture_header header = { .magic = CAPTURE_MAGIC, .version = CAPTURE_VERSION };

	*writer = (struct capture_writer){
		.fd = fd,
		.strings_written = 1,
		.frames_written = 1,
		.stacks_written = 1,
		.zstd = ZSTD_createCCtx(),
	};
	dictionary_init(&writer->dictionary);
	header.checksum = XXH32(&header, offsetof(struct capture_header, checksum), 0);
	write_bytes(writer, &header, sizeof(header));
}

void capture_writer_cleanup(struct capture_writer *writer)
{
	dictionary_cleanup(&writer->dictionary);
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

static void put_fields(struct capture_writer *writer, const struct record *record)
{
	uint8_t body[(RECORD_MAX_FIELDS + 2) * VARINT_MAX_BYTES], *end = body;
	size_t count = strlen(format_fields(record->type));

	if (record->type > RECORD_STACK) {
		uint64_t time_ns = MAX(record->time_ns, writer->origin_ns) - writer->origin_ns;
		uint64_t step_ns = time_ns - writer->previous_ns;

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

/* Entries take their ids from the order in which they are written. */
static void put_new_definitions(struct capture_writer *writer)
{
	const struct dictionary *dictionary = &writer->dictionary;

	while (writer->strings_written < dictionary->strings.count) {
		const char *text = dictionary->strings.items[writer->strings_written++];

		put_record(writer, RECORD_STRING, text, strlen(text));
	}
	while (writer->frames_written < dictionary->frames.count) {
		struct frame frame = dictionary->frames.items[writer->frames_written++];

		put_fields(writer,
			   &(struct record){ RECORD_FRAME,
					     .frame = { frame.function, frame.module, frame.file,
							frame.line, frame.kind } });
	}
	while (writer->stacks_written < dictionary->stacks.count) {
		struct stack_node node = dictionary->stacks.items[writer->stacks_written++];

		put_fields(writer,
			   &(struct record){ RECORD_STACK, .stack = { node.caller, node.frame } });
	}
}

void capture_write(struct capture_writer *writer, const struct record *record)
{
	put_new_definitions(writer);
	put_fields(writer, record);
}
