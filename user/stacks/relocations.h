/* The pointers that the loader fills in, where they lead to something in the same image. */
#pragma once

#include "stacks/image.h"

struct relocation {
	uint64_t slot;
	uint64_t target;
};

typedef vec(struct relocation) relocation_vec;

/* Sorted by slot. */
relocation_vec relocations_read(const struct image *image);

/* Each returns 0 if there is none. The second reads them all, so it is for a few questions. */
uint64_t relocations_find(const relocation_vec *relocations, uint64_t slot);
uint64_t relocations_target(const struct image *image, uint64_t slot);
