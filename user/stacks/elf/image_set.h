/* Every image that has been opened, each once, and how a mapping leads to its file. */
#pragma once

#include "base/proc.h"
#include "stacks/elf/image.h"

struct image_set {
	struct table by_inode;
	vec(struct image *) images;
	struct image *vdso;
};

void image_set_cleanup(struct image_set *set);

/* The set owns the image. Each returns NULL if the file is not readable ELF for this CPU. */
struct image *image_of_mapping(struct image_set *set, pid_t pid,
			       const struct proc_mapping *mapping);
/* An image that is opened by its path stays open until the set is cleaned up. */
struct image *image_of_path(struct image_set *set, const char *path);

/* Whether the process, as it is now, has the image at exactly these addresses. */
bool image_is_still_mapped(const struct image *image, pid_t pid, uint64_t start, uint64_t end);
