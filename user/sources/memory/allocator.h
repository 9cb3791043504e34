/* Which allocator an image has, and what to probe in it. */
#pragma once

#include "pool_maps.h"
#include "stacks/elf/symbols.h"

enum allocator_kind {
	ALLOCATOR_NONE = 0,
	ALLOCATOR_GLIBC = 1 << 0,
	ALLOCATOR_OTHER = 1 << 1,   /* another known malloc */
	ALLOCATOR_UNKNOWN = 1 << 2, /* an unknown malloc, or a known one without symbols */
	ALLOCATOR_OWN_NEW = 1 << 3, /* an operator new that may not call malloc */
};

struct allocator_function {
	struct symbol symbol;
	enum pool_call call;
	bool may_use_hook_zone; /* even by default, if there is no other place */
};

typedef vec(struct allocator_function) allocator_function_vec;

/* Each appends the image's entry points to functions, aliases once. */
enum allocator_kind allocator_find_heap(const struct image *image,
					allocator_function_vec *functions);
void allocator_find_tensors(const struct image *image, allocator_function_vec *functions);
