/*
 * The user who ran sudo. A launched command runs as that user, and so can put a link wherever that
 * user can write. Root therefore uses the user's paths only with the user's rights. Without sudo,
 * nothing here changes any rights.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/util.h"

/* The remedy for an error that only the user's lack of rights has caused. */
#define OWNER_REMEDY                                                                           \
	"under sudo, files are written with your own rights, so choose a place where you can " \
	"write, or run `sudo env -u SUDO_UID opscope ...` to do everything as root"

struct owner {
	uid_t uid;
	gid_t gid;
};

/* Reads what sudo has set, and checks that root can act as that user. Call it once, first. */
int owner_init(struct error *err);

/* Returns false unless this thread is root, by way of sudo from another user. */
bool owner_from_sudo(struct owner *owner);

/* Gives up root for good, in every thread, and points HOME and USER at the user. */
bool owner_become(const struct owner *owner);
/* The same if there is such a user. Exits if it fails. */
void owner_drop_root(void);

struct owner_rights {
	bool are_taken;
	int parent_death_signal;
};

/*
 * Until the guard's scope ends, the calling thread has the user's ids and groups, and no
 * capabilities. Other threads stay root. Scopes may nest. Within one, do not fork, and use
 * eaccess(), since access() still answers for root.
 */
#define WITH_OWNER_RIGHTS                                                         \
	__attribute__((unused)) scoped(owner_rights) struct owner_rights rights = \
		owner_rights_take()
struct owner_rights owner_rights_take(void);
void owner_rights_cleanup(struct owner_rights *rights);

/* For a name such as /dev/stdout or /dev/fd/63, the descriptor that we were started with, or -1. */
int owner_inherited_fd(const char *path);

/*
 * Opens an input that the user has named, with the user's rights. What only root may read, such as
 * the captures of a service, is opened as root if its path has no link in it. flags are added to
 * O_RDONLY.
 */
int owner_open_input(const char *path, int flags);
FILE *owner_fopen_input(const char *path);

/*
 * Calls write() in a process that has given up root, and returns the text that it wrote, which the
 * caller frees. Returns NULL if that process dies, or if stop_fd, unless -1, gets readable first.
 */
char *owner_render(void (*write)(FILE *out, const void *context), const void *context, int stop_fd);
