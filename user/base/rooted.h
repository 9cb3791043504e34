/* Opens files that a target chose, where no path or link may lead out of that target's root. */
#pragma once

#include <sys/types.h>

/* Each returns a descriptor, or -1. A handle is O_PATH: it names a file without opening it. */
int rooted_root_of(pid_t tid);
int rooted_handle(int root, const char *path);

/* Opens a handle for reading only if it is a regular file: a device or a FIFO could do anything. */
int rooted_read_handle(int handle);
int rooted_read(int root, const char *path);
