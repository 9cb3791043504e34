/* Appends records to a capture. Whatever has been flushed can be read, whatever happens next. */
#pragma once

#include "base/error.h"
#include "capture/dictionary.h"
#include "capture/records.h"

struct capture_writer {
	int fd;
	int failure; /* the errno of the first failed write; nothing is written after it */
	struct dictionary dictionary;
	uint64_t origin_ns; /* subtracted from each record's time */
	uint64_t file_bytes;

	uint64_t previous_ns;
	size_t strings_written;
	size_t frames_written;
	size_t stacks_written;
	byte_vec chunk;
	byte_vec compressed;
	struct ZSTD_CCtx_s *zstd;
};

/* The caller keeps fd open for as long as the writer lives. */
void capture_writer_init(struct capture_writer *writer, int fd);
void capture_writer_cleanup(struct capture_writer *writer);

void capture_write(struct capture_writer *writer, const struct record *record);

/* Returns 0, or the negative errno of any write that has failed. */
int capture_flush(struct capture_writer *writer);

static inline uint32_t capture_string(struct capture_writer *writer, const char *text)
{
	return dictionary_add_string(&writer->dictionary, text);
}
