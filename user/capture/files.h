/* The captures that a command line names: files, directories of them, pipes, and standard input. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct capture_file {
	char *path;
	int fd;		      /* -1 if it can be opened by its path at any time */
	bool is_in_directory; /* and was not named itself */
	char *problem;	      /* why it was skipped, or NULL */
};

struct capture_files {
	vec(struct capture_file) list;
	bool holds_descriptors; /* so the same path may not give the same files again */
};

/*
 * A directory stands for the captures in it, and "-" for standard input. A pipe is read to its end.
 * What only root may read is opened now, so that the caller can then give up root.
 */
int capture_files_add(struct capture_files *files, const char *path, struct error *err);
void capture_files_cleanup(struct capture_files *files);

/* From its start. Only one stream of a file may be open at a time. */
int capture_file_open(const struct capture_file *file, FILE **stream, struct error *err);

/* Opens a capture that we wrote. In the user's directory, anything may have replaced it. */
int capture_open_own(const char *path, FILE **stream, struct error *err);
