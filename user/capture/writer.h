/* Appends records to a capture. Whatever has been flushed can be read, whatever happens next. */
#pragma once

#include "base/error.h"
#include "capture/dictionary.h"
#include "capture/rotation_state.h"

/* A file defines only what it uses, and numbers it in the order written. */
struct numbering {
	id_vec numbers; /* by the dictionary's id, or 0 */
	uint32_t count;
};

struct capture_writer {
	int fd;
	int failure; /* the errno of the first failed write; nothing is written after it */
	struct dictionary dictionary;
	uint64_t origin_ns; /* subtracted from each record's time */
	uint64_t file_bytes;
	struct rotation_state *rotation_state; /* NULL unless it is to rotate */

	uint64_t rotations;
	uint64_t rotated_ns;
	uint64_t previous_ns;
	struct numbering strings;
	struct numbering frames;
	struct numbering stacks;
	id_vec pending;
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

/* Goes on in another file, which begins with the rotation state. Flush the last one first. */
void capture_rotate(struct capture_writer *writer, int fd, uint64_t time_ns);

static inline uint32_t capture_string(struct capture_writer *writer, const char *text)
{
	return dictionary_add_string(&writer->dictionary, text);
}
