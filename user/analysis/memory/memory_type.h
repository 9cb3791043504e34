/* What a site's memory is for, as inferred from its stack and its blocks' lifetimes. */
#pragma once

#include "analysis/memory/pool.h"
#include "capture/dictionary.h"

const char *memory_type_name(enum memory_type type);

/* Sets the type of each of a finished pool's sites. */
void memory_types_infer(struct pool *pool, const struct dictionary *dictionary);
