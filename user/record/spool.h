/*
 * A capture that goes to a pipe or a device passes through a temporary file. So a slow reader never
 * holds up the recorder, and the capture can still be read back for the reports.
 */
#pragma once

#include "base/output.h"

struct spool {
	struct output stream;
	int file; /* the temporary one, which its struct output owns */
	off_t sent_bytes;
	bool is_read_back; /* or else what has been sent is freed */
	int failure;	   /* an errno, or 0 */
};

/* Waits for a FIFO to have a reader. capture becomes the temporary file. */
int spool_open(struct spool *spool, const char *path, struct output *capture, struct error *err);
/* Sends what the reader will take now. Returns false if the reader has gone. */
bool spool_send_some(struct spool *spool);
/* Sends the rest, however long that takes, and closes the stream. */
int spool_finish(struct spool *spool, struct error *err);
void spool_cleanup(struct spool *spool);
