/* Where PyTorch's collectives can be probed, and where it keeps what they need to read. */
#pragma once

#include "collective_maps.h"
#include "runtimes/runtime.h"

#define COLLECTIVE_NAME_BYTES 64

struct c10d_function {
	struct symbol symbol;		  /* without its name */
	char name[COLLECTIVE_NAME_BYTES]; /* of a collective, as "allreduce"; else the function's */
	union collective_cookie cookie;	  /* its role, its input and that input's argument */
	struct site_needs needs;
	unsigned int flags; /* enum collective_flag */
	bool is_for_cpu;
};

typedef vec(struct c10d_function) c10d_function_vec;

/* Whether the image has c10d, or is the library that says how its tensors are laid out. */
bool c10d_is_concerned(const struct image *image);

/*
 * Adds the functions to probe. Returns false, and adds none, if the image has c10d but not the
 * symbols of its collectives.
 */
bool c10d_find_functions(const struct image *image, c10d_function_vec *found);

/* What the libraries that the space has mapped so far give away. */
struct collective_offsets c10d_learn(const struct space *space);

/* Such as "gloo" or "nccl", from the name of a back end's class at that address. Free it. */
char *c10d_backend_name(const struct space *space, uint64_t class_name);
