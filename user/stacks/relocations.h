/* The pointers that the loader fills in, and what they lead to. */
#pragma once

#include "stacks/image.h"

struct relocation {
	uint64_t slot;
	uint64_t target;
};

typedef vec(struct relocation) relocation_vec;

/* Sorted by slot. */
relocation_vec relocations_read(const struct image *image);

typedef void import_visitor(void *context, const char *name, uint64_t slot);

/* Visits the slots that the loader fills with the addresses of other files' symbols. */
void relocations_each_import(const struct image *image, import_visitor *visit, void *context);

/* Each returns 0 if there is none. The second reads them all, so it is for a few questions. */
uint64_t relocations_find(const relocation_vec *relocations, uint64_t slot);
uint64_t relocations_target(const struct image *image, uint64_t slot);
