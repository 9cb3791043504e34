/* SHA-256, as hexadecimal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct digest {
	char hex[65]; /* empty if it could not be read */
};

struct digest digest_of_bytes(const void *bytes, size_t size_bytes);
/* Files are opened as place_open_input() opens them. */
struct digest digest_of_file(const char *path);
/* Of the names and contents of all the files in a directory, or of one file. */
struct digest digest_of_tree(const char *path);
