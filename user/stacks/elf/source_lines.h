/*
 * Source lines and inlined calls, from DWARF. That is a large format from an untrusted file, so a
 * process of its own reads each image's, without privileges: if it crashes or hangs, only that
 * image's lines are lost.
 */
#pragma once

#include "stacks/elf/image_set.h"

#define SOURCE_LINES_COMMAND "--serve-dwarf"
#define SOURCE_MAX_PLACES 24
#define SOURCE_REPLY_BYTES 65536

/* The descriptors that the server is started with. */
enum {
	SERVER_SOCKET = 3,
	SERVER_FILE,
	SERVER_SHARED_FILE
};

struct source_place {
	const char *function; /* empty if unknown, as file can be */
	const char *file;
	uint32_t line;
};

/* Innermost first: each inlined function, then the one that holds them. */
struct source_places {
	struct source_place items[SOURCE_MAX_PLACES];
	size_t count;
	char texts[SOURCE_REPLY_BYTES];
};

/* Starts the image's server, so that it can index the file before the first lookup. */
void source_lines_prepare(struct image *image);

/* Finds none if the image has no DWARF for address. Returns false if its server is lost. */
bool source_lines_find(struct image *image, uint64_t address, struct source_places *places);

/* Ends a prepared image's server until the next lookup. One that has failed is not restarted. */
void source_lines_shed(struct image *image);

/* The server's main. For each address, it answers "function\0file\0line\0" for each place. */
int source_lines_serve(void);

/* What the helpers have used, with those that have ended. */
uint64_t source_lines_cpu_ns(const struct image_set *images);
