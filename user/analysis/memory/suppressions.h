/* Leaks that the user knows of, from a file in LeakSanitizer's format. */
#pragma once

#include "base/error.h"
#include "capture/dictionary.h"

/* Zeroed, it suppresses nothing. */
struct suppressions {
	vec(char *) globs;
};

/* Adds the file's patterns. */
int suppressions_read(struct suppressions *suppressions, const char *path, struct error *err);
bool suppressions_match(const struct suppressions *suppressions,
			const struct dictionary *dictionary, const struct frame *frame);
void suppressions_cleanup(struct suppressions *suppressions);
