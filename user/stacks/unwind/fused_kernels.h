/*
 * Names for torch.compile's kernels. Each is a library of its own, whose function is just `kernel`.
 * What it fuses is said only by the variable through which a generated script calls it, such as
 * cpp_fused_add_tanh_0, so that is taken from the calling line.
 */
#pragma once

#include "capture/dictionary.h"
#include "stacks/elf/image.h"

/* Zeroed, it knows none. Its values are strings. */
struct fused_kernels {
	struct table by_line;	/* by a script and a line, where line 0 says that it was read */
	struct table by_module; /* the last that its kernel had, for threads that run no script */
};

bool fused_kernels_include(const struct image *image, const char *function);

/* The kernel's frame under its name, if that can be found. caller is a script's frame, or 0. */
uint32_t fused_kernels_name(struct fused_kernels *names, struct dictionary *dictionary, pid_t pid,
			    uint32_t kernel, uint32_t caller);
void fused_kernels_cleanup(struct fused_kernels *names);
