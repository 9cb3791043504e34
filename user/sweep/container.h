/* Running a sweep's workload through Docker or Podman. */
#pragma once

#include "sweep/box.h"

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
