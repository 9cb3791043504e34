/* Reads a capture, which may be unfinished, damaged, or made to do harm. */
#pragma once

#include "base/error.h"
#include "capture/dictionary.h"
#include "capture/records.h"

enum capture_ending {
	CAPTURE_WHOLE, /* every byte was read */
	CAPTURE_CUT_SHORT,
	CAPTURE_DAMAGED,
	CAPTURE_GOES_ON,
};

/* Set the first four. */
struct capture_reader {
	FILE *file;
	struct dictionary *dictionary;
	record_visitor *visit;
	void *context;
	/* From the file's ids to the dictionary's. */
	id_vec strings;
	id_vec frames;
	id_vec stacks;
	id_vec depths; /* by the dictionary's stack id */
	uint64_t previous_ns;
	struct record blank; /* stays zeroed: copying it is quicker than clearing a record */
	uint8_t *stored;
	uint8_t *plain;
};

/* For a capture that is read as it comes. Clean up even if it fails. */
int capture_reader_open(struct capture_reader *reader, const char *name, struct error *err);
enum capture_ending capture_read_chunk(struct capture_reader *reader);
void capture_reader_cleanup(struct capture_reader *reader);

/*
 * Visits each record up to the first that is cut short or damaged, with its ids translated into
 * those of dictionary. Returns an enum capture_ending, or fails if the file is no capture.
 */
int capture_read(FILE *file, const char *name, struct dictionary *dictionary, record_visitor *visit,
		 void *context, struct error *err);
