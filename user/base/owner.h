/* The user who ran sudo: files are made for them, and a launched command runs as them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct owner {
	uid_t uid;
	gid_t gid;
};

/* Returns false unless this is root, by way of sudo from another user. */
bool owner_from_sudo(struct owner *owner);
/* Does nothing without sudo, or on a file system that has no owners. */
void owner_give(int fd);
bool owner_become(const struct owner *owner);
