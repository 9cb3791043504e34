/*
 * Root's own files, which outlive a run: the injected libraries and the machine's peaks. They are
 * kept in STATE_DIRECTORY, or where that cannot be written, in a directory in memory. Only a
 * directory that no other user can change is ever read or written.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define STATE_DIRECTORY "/var/lib/opscope"
#define STATE_SPARE_DIRECTORIES "/run/opscope, /dev/shm/opscope or /dev/opscope"

/* The path of the newest file of that name, which the caller frees, or NULL. */
char *state_find(const char *name);

/* Replaces the file, whole or not at all. Returns false if no directory takes it. */
bool state_replace(const char *name, const void *bytes, size_t size_bytes);

/*
 * Puts a library where every user can load it, whatever the umask is, and keeps one of that name
 * that is there already. Returns its path, which the caller frees, or NULL.
 */
char *state_add_library(const char *name, const void *bytes, size_t size_bytes);
