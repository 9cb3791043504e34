/* Keeps a file open without keeping its mount busy. */
#pragma once

#include <sys/types.h>

/*
 * Moves the descriptor, under the same number, to a private copy of its mount, so that `umount` of
 * the real one succeeds. The file must be on a mount that this thread of a target can see. If the
 * kernel refuses a copy, as it does of an unbindable mount, the descriptor stays as it is.
 */
void mounts_unpin(int fd, pid_t tid);
