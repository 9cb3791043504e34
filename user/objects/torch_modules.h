/* Reads a torch.nn.Module and those under it from outside, in the order of named_modules(). */
#pragma once

#include "objects/reader.h"
#include "recipe.h"

#define TORCH_MAX_MODULES 100000

struct torch_module {
	uint64_t address;
	const struct object_type *type; /* it lasts as the reader does */
	size_t parent;			/* an index; the first has none */
	char *name;			/* within its parent */
	/* Those of parameters(), so its children's too. NAN if they cannot be read. */
	double parameter_bytes;
};

typedef vec(struct torch_module) torch_module_vec;

/* It is empty if there is no module at that address. */
torch_module_vec torch_modules_read(struct object_reader *reader,
				    const struct recipe_offsets *offsets, uint64_t address);
void torch_modules_cleanup(torch_module_vec *modules);
