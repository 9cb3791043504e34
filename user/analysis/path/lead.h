/* Which thread the critical path follows. */
#pragma once

#include "analysis/path/path.h"

/* The main thread of the command, or of the process that was attached to. It may be NULL. */
struct history *lead_of_root(const struct profile *profile);

/* The thread to try first. It is NULL only if no thread did anything. */
struct history *lead_first(const struct profile *profile);

/*
 * A thread that only supervises, by sleeping or polling while others work, explains nothing. Given
 * the path from it, this returns the thread that should lead in its place, or NULL.
 */
struct history *lead_in_place_of(const struct profile *profile, const struct path *path);
