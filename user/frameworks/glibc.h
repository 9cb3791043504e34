/* What to probe in the GNU C library. */
#pragma once

#include "heap_maps.h"
#include "stacks/symbols.h"

enum allocator {
	ALLOCATOR_NONE,
	ALLOCATOR_GLIBC,
	ALLOCATOR_OTHER, /* it defines malloc, and is not glibc */
};

struct allocator_function {
	struct symbol symbol;
	enum heap_call call;
};

typedef vec(struct allocator_function) allocator_function_vec;

/* Says which malloc the image defines. For glibc's, appends each entry point once to functions. */
enum allocator glibc_find_allocator(const struct image *image, allocator_function_vec *functions);

bool glibc_find_dlopen(const struct image *image, struct symbol *symbol);
