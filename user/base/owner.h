/*
 * The user who ran sudo. A launched command runs as that user, and so can put a link wherever that
 * user can write. Root therefore uses such paths only with the user's rights (see place.h).
 * Without sudo, nothing here changes any rights.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/util.h"

struct owner {
	uid_t uid;
	gid_t gid;
};

/* Reads what sudo has set, and checks that root can act as that user. Call it once, first. */
int owner_init(struct error *err);

/* NULL unless this thread is root, by way of sudo from another user. */
const struct owner *owner_of_sudo(void);

/* If there is such a user, becomes them for good, in every thread and in HOME and USER. */
bool owner_become(void);
/* The same, and exits if it fails. */
void owner_drop_root(void);

/* Gives the user a file that root has made. Never a directory that root goes on working in. */
void owner_give(int fd);

struct owner_rights {
	bool are_taken;
	int parent_death_signal;
};

/*
 * Until the guard's scope ends, the calling thread has the user's ids and groups, and no
 * capabilities. Other threads stay root. Scopes may nest. Within one, do not fork, and use
 * eaccess(), since access() still answers for root.
 */
#define WITH_OWNER_RIGHTS WITH_OWNER_RIGHTS_IF(true)
#define WITH_OWNER_RIGHTS_IF(is_wanted)                                           \
	__attribute__((unused)) scoped(owner_rights) struct owner_rights rights = \
		owner_rights_take_if(is_wanted)
struct owner_rights owner_rights_take_if(bool is_wanted);
void owner_rights_cleanup(struct owner_rights *rights);

/* For a name such as /dev/stdout or /dev/fd/63, the descriptor that we were started with, or -1. */
int owner_inherited_fd(const char *path);

/*
 * Calls write() in a process that has given up root, and returns the text that it wrote, which the
 * caller frees. Returns NULL if that process dies, or if stop_fd, unless -1, gets readable first.
 * input_fd, unless -1, is that process's standard input.
 */
char *owner_render(void (*write)(FILE *out, const void *context), const void *context, int input_fd,
		   int stop_fd);
