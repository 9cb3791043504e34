/* For sources that only poll counters in files. Each rise is written as a reading. */
#pragma once

#include "sources/source.h"

struct meter {
	enum quantity quantity;
	uint32_t subject;
	char *path;
	const char *line;  /* the start of the line that has it, or NULL for a bare number */
	const char *label; /* what it follows on that line, or NULL */
	uint64_t unit;	   /* of the quantity's */
	uint64_t wraps_at; /* or 0 */
	uint64_t last;
	uint64_t read_ns;
};

typedef vec(struct meter) meter_vec;

struct meter_source {
	struct source base;
	meter_vec meters;
};

/* Returns false if it cannot be read. It counts from now, or from when recording starts. */
bool meters_add(struct source *source, const char *subject, const char *path, struct meter meter);

void meters_set_active(struct source *source, bool active, uint64_t time_ns);
void meters_flush(struct source *source, uint64_t time_ns);
void meters_destroy(struct source *source);
