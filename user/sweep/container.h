/* Running a sweep's workload through Docker or Podman. */
#pragma once

#include "sweep/box.h"

/*
 * The engine runs as root, and so do the helpers that it looks up. Under sudo, PATH may have
 * directories that a workload can write, so this leaves only the system's own in it.
 */
void container_restrict_path(void);

/* The first of podman and docker that is installed, or NULL. */
const char *container_find_engine(void);
const char *container_cgroup_suffix(const struct plan *plan);

/* The image's id, which the caller frees. It is pulled, or for the runner built, if it is missing.
 */
int container_prepare_image(const struct plan *plan, char **id, struct error *err);

word_vec container_command(const struct site *site, const struct setting *setting,
			   char *const *command);
/* Does nothing in a sweep without containers. */
void container_remove(const struct site *site);
