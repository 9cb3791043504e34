/* What the sources that use uprobes share: links to processes' files.
 */
#pragma once

#include "probe/function.h"
#include "sources/source.h"

#define KEEPER_DEATH_REASON "opscope's probe-keeper process was killed"

typedef vec(struct probe_point) probe_point_vec;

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

struct link_request {
	struct process *process;
	struct image *image;
	const struct bpf_program *program;
	const probe_point_vec *points;
	bool is_optional; /* the caller judges a failure */
	bool is_repeat;	  /* the file has been found safe for this source's probes already */
};

/* Returns the link, whose id is 0 if it failed. The source has then been told why. */
struct link links_attach(struct source *source, struct link_request request);
void links_detach_all(struct source *source, link_vec *links);

/* Detaches the links to one file, and removes them from the list. Returns whether there were any.
 */
bool links_drop(struct source *source, link_vec *links, const struct image *image);
bool links_were_refused(const link_vec *links, const struct image *image);

/* Whether the mapping's code has had probes for as long as it could run. */
bool links_cover(const link_vec *links, const struct mapping *mapping, enum arming arming);

/* Whether the dlopen that made the mapping has yet to return, so that only initialisers have run.
 */
bool loader_is_busy_with(const struct source_context *context, const struct process *process,
			 const struct mapping *mapping);

/* For a source whose probes are the same in every process, and stay on. Zeroed, it is empty. */
struct probe_set {
	struct table plans; /* a probe_point_vec, by image */
	struct table links; /* a link_vec, by process id */
};

typedef void probe_planner(struct source *source, struct image *image, probe_point_vec *points);

/* Returns the process's links, or NULL if the image has nothing to probe. */
const link_vec *probe_set_arm(struct probe_set *set, struct source *source,
			      const struct bpf_program *program, probe_planner *plan,
			      struct process *process, const struct mapping *mapping,
			      enum arming arming);
/* Returns whether the process had a link to the file. */
bool probe_set_disarm(struct probe_set *set, struct source *source, const struct process *process,
		      const struct image *image);
void probe_set_forget(struct probe_set *set, struct source *source, const struct process *process);
void probe_set_cleanup(struct probe_set *set);
