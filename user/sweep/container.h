/* Running a sweep's workload through Docker or Podman. */
#pragma once

#include "base/error.h"
#include "sweep/plan.h"

/*
 * The engine runs as root, and so do the helpers that it looks up. Under sudo, PATH may have
 * directories that a workload can write, so this leaves only the system's own in it.
 */
void container_restrict_path(void);

/* The first of podman and docker that is installed, or NULL. */
const char *container_find_engine(void);
const char *container_cgroup_suffix(const struct plan *plan);
/* The id of the container that Docker, or else Podman, knows by that name; or NULL. Free it. */
char *container_id_named(const char *name);
/* The cgroup of containerd's running task with that id, in any namespace; or NULL. Free it. */
char *container_cgroup_of_task(const char *id);
/* What the engine calls a cgroup that is just below the root. The caller frees it. */
char *container_cgroup_parent(const struct plan *plan, const char *cgroup);
/* Call it after the last container. If that parent is a slice of systemd's, this stops it. */
void container_release_parent(const char *parent);

/* Gives the image's id, which the caller frees. A missing image is pulled, or the runner built. */
int container_prepare_image(const struct plan *plan, char **id, struct error *err);

/* The engine's command for a container of that name, below that parent, on the first of the CPUs.
 */
word_vec container_command(const struct plan *plan, const struct setting *setting, const char *name,
			   const char *parent, const uint32_t *cpus, char *const *command);
/* Does nothing in a sweep without containers. */
void container_remove(const struct plan *plan, const char *name);
