/*
 * Finds what was stripped from an image, in the places where libdw looks, but under the target's
 * root. Our own root is searched only by build id, which names no path that a target can choose.
 */
#pragma once

#include "stacks/elf/image.h"

/* Each returns a new image, or NULL. path is the image's own, under root. */
struct image *debug_file_find(const struct image *image, int root, const char *path);

/* The file into which dwz has moved part of this one's DWARF. */
struct image *debug_file_find_shared(const struct image *image, int root);
