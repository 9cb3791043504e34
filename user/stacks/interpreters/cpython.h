/* Recognises CPython in an image, and knows where each version keeps what. */
#pragma once

#include "python.h"
#include "stacks/elf/image.h"

struct cpython {
	bool is_examined;
	bool is_there;
	bool is_whole_image;	     /* and not linked into some other program */
	char problem[96];	     /* why its frames cannot be read, or empty */
	struct python_layout layout; /* with the address that the file was linked at */
	uint16_t gc_statistics;	     /* from 3.13: where an interpreter counts its collections */
	vec(uint64_t) loop_parts;    /* where each piece of the interpreter's loop begins */
};

void cpython_examine(struct cpython *python, struct image *image);
void cpython_cleanup(struct cpython *python);

/* Whether an address of the image is in the function that runs Python's frames. */
bool cpython_is_loop(const struct cpython *python, const struct image *image, uint64_t address,
		     const char *function);

/* Whether a function of the image only serves to run Python code, and so can be folded away. */
bool cpython_is_plumbing(const struct cpython *python, const char *function);
