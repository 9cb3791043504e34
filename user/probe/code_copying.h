/*
 * Tells from a file whether it copies machine code and runs the copy. A probe is a breakpoint, and
 * a copy of one traps where the kernel knows of no probe, which kills the program.
 */
#pragma once

#include "stacks/elf/image.h"

enum code_copying {
	COPYING_NONE,
	COPYING_REMAPS, /* it can put anonymous memory in the place of code, as for huge pages */
	COPYING_TRANSLATES, /* it loads another program, and runs a translation of it */
};

/*
 * What a file may do to the other files of its process. Only programs and small libraries are read.
 * A large file with the calls that remapping takes has them for a JIT compiler of its own.
 */
enum code_copying code_copying_of_others(const struct image *image);

/* Whether a program of any size may remap its own code. It reads all of that code. */
bool code_copying_remaps_itself(const struct image *image);
