/* Reads a capture, which may be unfinished, damaged, or made to do harm. */
#pragma once

#include "base/error.h"
#include "capture/dictionary.h"
#include "capture/records.h"

typedef void record_visitor(void *context, struct record *record);

enum capture_ending {
	CAPTURE_WHOLE, /* every byte was read */
	CAPTURE_CUT_SHORT,
	CAPTURE_DAMAGED,
};

/*
 * Visits each record up to the first that is cut short or damaged, with its ids translated into
 * those of dictionary. Returns an enum capture_ending, or fails if the file is no capture.
 */
int capture_read(FILE *file, const char *name, struct dictionary *dictionary, record_visitor *visit,
		 void *context, struct error *err);
