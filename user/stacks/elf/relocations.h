/* The pointers that the loader fills in, where they lead to something in the same image. */
#pragma once

#include "stacks/elf/image.h"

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

/* Returns 0 if there is none. */
uint64_t relocations_find(const relocation_vec *relocations, uint64_t slot);

/* What the loader puts in one pointer. */
struct slot_binding {
	uint64_t address; /* 0 if it is not in this image */
	bool is_resolver; /* the function at that address picks what the pointer gets */
	char name[32];	  /* of the symbol, cut short; or empty */
};

/* This reads all of the relocations, so it is for a few questions. */
struct slot_binding relocations_binding(const struct image *image, uint64_t slot);
