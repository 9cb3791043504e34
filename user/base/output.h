/*
 * An output file that takes its path only once committed, so that a failure loses nothing. Under
 * sudo, every use of a path here has the rights that place.h gives it, and the file is the user's.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct output {
	int fd;
	char *path;
	bool is_draft;	   /* it is a file, and is not committed yet */
	char *draft_path;  /* only on a file system that has no unnamed files */
	bool has_previous; /* the commit has moved a file to PATH.old */
	char *parked_path; /* where the former PATH.old waits for output_settle() */

	/* A file's place, as in struct place. The two paths above start at this directory too. */
	bool is_roots;
	int directory;
	const char *name;

	pid_t committer; /* or 0 */
	int committer_socket;
};

/* Whether path is a device, a pipe, or "-" for standard output. Those are written in place. */
bool output_is_stream(const char *path);

/* Whatever is at the path, other than a directory, is replaced by the commit. */
int output_create(struct output *output, const char *path, mode_t mode, struct error *err);

/* Fails if the stream cannot be written. It is not opened, which would end a FIFO's reader. */
int output_check_stream(const char *path, struct error *err);
/* Unless it waits, it fails with -EAGAIN for a FIFO that has no reader yet. */
int output_open_stream(struct output *output, const char *path, bool waits, struct error *err);

/* Whichever of the two the path is. */
int output_create_or_stream(struct output *output, const char *path, mode_t mode,
			    struct error *err);

/*
 * Call it before giving up root. For a draft in a place that is root's alone, it leaves a process
 * that stays root, and that can do nothing but commit this draft or remove it.
 */
int output_start_committer(struct output *output, struct error *err);

/* With keep_old, a file already at the path becomes PATH.old. Writing may go on afterwards. */
int output_commit(struct output *output, bool keep_old, struct error *err);

/*
 * Undoes a commit that has moved a file to PATH.old: both earlier files get their names back, and
 * this one becomes PATH.partial. Returns whether it did that.
 */
bool output_retract(struct output *output);
/* Makes the commit final, by removing the former PATH.old. */
void output_settle(struct output *output);

/* Whether the path still names this file. */
bool output_is_in_place(const struct output *output);
/* Writes a committed file to its path again, after someone has removed it. */
int output_restore(struct output *output, struct error *err);

/* Closes it, and removes it unless it was committed. A zeroed output is ignored. */
void output_cleanup(struct output *output);
