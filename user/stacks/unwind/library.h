/* What all address spaces share: files, the kernel's names, and the maps that BPF unwinds by. */
#pragma once

#include "stacks/elf/image_set.h"
#include "stacks/interpreters/interpreters.h"
#include "stacks/unwind/fused_kernels.h"
#include "stacks/unwind/kallsyms.h"

struct code_library {
	struct dictionary *dictionary;
	/* BPF maps, or -1 where the kernel cannot walk stacks. */
	int kernel_rules;
	int kernel_generation;
	uint32_t generation;
	struct image_set images;
	struct interpreters interpreters;
	struct kallsyms kallsyms;
	struct table kernel_frames;
	struct fused_kernels fused_kernels;
	struct table problems; /* its keys say what stacks lack, and why */
};

/* Starts reading, in the background, what nearly every first stack needs: the kernel and libc. */
void code_library_warm_up(struct code_library *library, bool with_loader);

/* Does now what the first stack through this image would have to wait for. */
void code_library_read_ahead(struct code_library *library, struct image *image);

/* Call it each second. It frees the tables that no new address has needed for a while. */
void code_library_shed(struct code_library *library);

/* Notes, once, something that stacks lack. */
__attribute__((format(printf, 2, 3))) void code_library_add_problem(struct code_library *library,
								    const char *format, ...);

void code_library_cleanup(struct code_library *library);
