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

/* A source's probes go on and off by group. Only CUDA's source has both. */
enum link_group {
	LINKS_STEADY,
	LINKS_HOT,
	LINK_GROUPS,
};

/* The probes that a source wants in a file, in any process. */
struct probe_plan {
	probe_point_vec points[LINK_GROUPS];
	bool is_optional;	 /* as in struct link_request */
	unsigned int allocators; /* for the heap: the file's enum allocator_kind */
};

/* The first time for each file, it has the source's `plan` hook fill it in. */
struct probe_plan *links_plan(struct source *source, struct image *image);

/* The source's links in the process. The list stays in place until the process has exited. */
link_vec *links_of(const struct source *source, struct process *process, enum link_group group);

/*
 * Links the file by its plan, unless it has a link or its code is gone. If the group is paused, the
 * link waits for links_resume(). Returns the group's links, or NULL if the plan has no points.
 */
link_vec *links_arm(struct source *source, struct process *process, enum link_group group,
		    struct image *image, enum arming arming, bool is_paused);
/* Attaches each link of a paused group again. Returns whether all succeeded. */
bool links_resume(struct source *source, struct process *process, enum link_group group);

struct link *links_find(const link_vec *links, const struct image *image);

/* Returns the link, whose id is 0 if it failed. The source has then been told why. */
struct link links_attach(struct source *source, struct link_request request);
/* Probes a file by its plan in every process, unchecked. Returns a link id, or a negative errno. */
int links_attach_everywhere(struct source *source, struct image *image);

/* None of these waits until the probes are gone. An id of 0 is ignored. */
void links_detach(struct source *source, int id);
void links_detach_all(struct source *source, link_vec *links);
/* Keeps the links in the list, with ids of 0, for their files to be probed again later. */
void links_pause(struct source *source, link_vec *links);

/* For the recorder: removes the source's links to one file. Returns whether there were any. */
bool links_drop(struct source *source, struct process *process, const struct image *image);
/* For the recorder: removes the links of every source. */
void links_forget(struct source_services *services, struct process *process);

bool links_were_refused(const link_vec *links, const struct image *image);

/* Whether the mapping's code has had probes for as long as it could run. */
bool links_cover(const link_vec *links, const struct mapping *mapping, enum arming arming);

/* Whether the dlopen that made the mapping is still running, so only initialisers have run. */
bool links_is_in_dlopen(const struct source *source, const struct process *process,
			const struct mapping *mapping);
