/* Root's own files, which outlive a run: the injected libraries and the machine's peaks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define STATE_DIRECTORY "/var/lib/opscope"

/*
 * Makes the directory if need be, and lets every user read it, whatever the umask is now or was
 * when it was made. Returns false, with errno set, if it is not there.
 */
bool state_prepare_directory(void);

/*
 * Writes a file of that directory, which every user can read, and which appears whole or not at
 * all. Without replaces, a file that is already there is kept. Sets errno if it fails.
 */
bool state_write(const char *path, const void *bytes, size_t size_bytes, bool replaces);
