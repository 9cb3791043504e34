/*
 * Whose rights a path is used with, under sudo. A directory is root's alone if the user can change
 * neither it nor anything on the way to it, so that no workload can have left a link there. Root
 * works in such a directory through a descriptor. Every other path has the user's rights.
 */
#pragma once

#include "base/owner.h"

/* The remedy for an error that only the user's lack of rights has caused. */
#define PLACE_REMEDY                                                                             \
	"under sudo, a path that you or the profiled program could change has your own rights, " \
	"so choose a place that you can write or that is root's alone, or run `sudo env -u "     \
	"SUDO_UID opscope ...` to do everything as root"

/* Pass directory and name to the *at() calls. Where is_roots is set, follow no link at the name. */
struct place {
	bool is_roots;
	int directory;	  /* the path's parent if that is root's alone, and else AT_FDCWD */
	const char *name; /* the rest of the path, within the caller's string */
	struct owner_rights rights;
};

/* Until the scope ends, the calling thread has the rights for the path, as WITH_OWNER_RIGHTS. */
#define WITH_PLACE(variable, path) \
	__attribute__((unused)) scoped(place) struct place variable = place_enter(path)
struct place place_enter(const char *path);
void place_cleanup(struct place *place);

/* The same for a directory that is to be worked in, and not for its parent. */
#define WITH_DIRECTORY(variable, path) \
	__attribute__((unused)) scoped(place) struct place variable = place_enter_directory(path)
struct place place_enter_directory(const char *path);

/* As open(), with O_CLOEXEC. As root, it follows no link. */
int place_open(const struct place *place, int flags);

/* As mkdir(). One that root makes stays root's alone, and the user's group can read it. */
int place_make_directory(const struct place *place, mode_t mode);

/* As access() with F_OK, unlinkat() and open(), each with the rights for its path. */
bool place_exists(const char *path);
void place_remove(const char *path, int flags);
int place_open_directory(const char *path);

/* Makes the directory if need be, and checks that it can be written. */
int place_prepare_directory(const char *path, mode_t mode, bool *is_new, struct error *err);

/*
 * Opens an input that the user has named, with the user's rights. What only root may read, such as
 * the captures of a service, is opened as root if it is in a directory that is root's alone, or if
 * its path has no link in it. flags are added to O_RDONLY.
 */
int place_open_input(const char *path, int flags);
FILE *place_fopen_input(const char *path);
