/*
 * An output file that replaces its path only once committed, so that a failure loses nothing and
 * root never writes through a link that someone left there.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct output {
	int fd;
	char *path;
	char *draft_path; /* until it is committed */
};

int output_create(struct output *output, const char *path, mode_t mode, struct error *err);

/* Also takes a device, a pipe, or "-" for standard output, which are written in place. */
int output_create_or_stream(struct output *output, const char *path, mode_t mode,
			    struct error *err);

/* With keep_old, a file already at the path becomes PATH.old. Writing may go on afterwards. */
int output_commit(struct output *output, bool keep_old, struct error *err);

/* Closes it, and removes it unless it was committed. A zeroed output is ignored. */
void output_cleanup(struct output *output);
