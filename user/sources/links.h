/* What the sources that use uprobes share: accounts in the kernel, and links to processes' files.
 */
#pragma once

#include "sources/source.h"

typedef vec(struct probe_point) probe_point_vec;

/* A link outlives an exec, and covers the file whenever that process maps it. */
struct link {
	struct image *image;
	int id;
	uint64_t attached_ns;
};

typedef vec(struct link) link_vec;

/* Indexes into a BPF object's array of MAX_ARMED_PROCESSES accounts. */
struct account_pool {
	id_vec returned;
	uint32_t used;
};

/* Returns -1 if none is left, having told the source. */
int accounts_take(struct account_pool *pool, struct source *source);

struct link *links_find(const link_vec *links, const struct image *image);

/* Returns the link, whose id is 0 if it failed. The source has then been told why. */
struct link links_attach(struct source *source, const struct process *process, struct image *image,
			 const struct bpf_program *program, const probe_point_vec *points);

void links_detach_all(struct source *source, link_vec *links);

/* Whether the mapping's code has had probes for as long as it could run. */
bool links_cover(const link_vec *links, const struct mapping *mapping, enum arming arming);
