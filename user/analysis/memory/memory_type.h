/* What a site's memory is for, as inferred from its stack and its blocks' lifetimes. */
#pragma once

#include "capture/dictionary.h"

enum memory_type {
	TYPE_WEIGHTS,
	TYPE_GRADIENTS,
	TYPE_OPTIMIZER_STATE,
	TYPE_ACTIVATIONS,
	TYPE_CACHE,
	TYPE_BUFFER,
	TYPE_TEMPORARY,
	TYPE_OTHER_TENSOR,
	TYPE_OTHER,
	MEMORY_TYPES,
};

struct pool;

const char *memory_type_name(enum memory_type type);

/* Sets the type of each of a finished pool's sites. */
void memory_types_infer(struct pool *pool, const struct dictionary *dictionary);
