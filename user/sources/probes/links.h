/* Attaches and detaches uprobes. A link is one set of probes in one file of one process. */
#pragma once

#include "sources/probes/link_request.h"

/* A link outlives an exec, and covers the file whenever that process maps it. */
struct link {
	struct image *image;
	int id;
	uint64_t attached_ns;
	bool is_empty;	 /* it has no id, as there was nothing to probe */
	bool is_refused; /* it has none, as probes would be unsafe. The source has been told why */
};

typedef vec(struct link) link_vec;

struct link *links_find(const link_vec *links, const struct image *image);

/* Returns the link, whose id is 0 if it failed. The source has then been told why. */
struct link links_attach(struct source *source, struct link_request request);
/* Probes a file in every process, with no check of safety. Returns the link's id, or a negative
 * errno. */
int links_attach_everywhere(struct source *source, struct link_request request);

/* None of these waits until the probes are gone. An id of 0 is ignored. */
void links_detach(struct source *source, int id);
void links_detach_all(struct source *source, link_vec *links);
/* Keeps the links in the list, with ids of 0, for their files to be probed again later. */
void links_pause(struct source *source, link_vec *links);

/* Detaches the links to one file, and removes them from the list. Returns whether there were any.
 */
bool links_drop(struct source *source, link_vec *links, const struct image *image);
bool links_were_refused(const link_vec *links, const struct image *image);

/* Whether the mapping's code has had probes for as long as it could run. */
bool links_cover(const link_vec *links, const struct mapping *mapping, enum arming arming);

/* Whether the dlopen that made the mapping has yet to return, so that only initialisers have run.
 */
bool links_is_in_dlopen(const struct source *source, const struct process *process,
			const struct mapping *mapping);

/* The links of a source whose probes are the same in every process, and stay on. */
struct probe_set {
	const struct bpf_program *program;
	void (*plan)(struct source *source, struct image *image, probe_point_vec *points);
	struct table plans; /* a probe_point_vec, by image */
	struct table links; /* a link_vec, by process id */
};

/* Returns the process's links, or NULL if the image has nothing to probe. */
const link_vec *probe_set_arm(struct probe_set *set, struct source *source,

			      struct process *process, const struct mapping *mapping,
			      enum arming arming);
/* Returns whether the process had a link to the file. */
bool probe_set_disarm(struct probe_set *set, struct source *source, const struct process *process,
		      const struct image *image);
void probe_set_forget(struct probe_set *set, struct source *source, const struct process *process);
void probe_set_cleanup(struct probe_set *set);
