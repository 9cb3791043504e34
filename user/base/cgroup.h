/* Control groups, v1 or v2, and the containers that their names give away. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CONTAINER_ID_LENGTH 64
#define POD_UID_LENGTH 36

struct container_id {
	char text[CONTAINER_ID_LENGTH + 1]; /* empty for none, like the next */
	char pod[POD_UID_LENGTH + 1];
	bool is_unknown; /* as both the process and its cgroup have gone */
};

/* From a cgroup's path, or the lines of /proc/PID/cgroup. Of nested containers, the innermost. */
struct container_id cgroup_container_in(const char *paths);

/* From /proc. For a process that has ended, from the id that the kernel gave for its v2 cgroup. */
struct container_id cgroup_container_of(pid_t pid, uint64_t cgroup_id);

/* Each gives a directory, which the caller frees. path may also be as /proc/PID/cgroup has it. */
int cgroup_find(const char *path, char **directory, struct error *err);
int cgroup_find_container(const char *root, const char *prefix, char **directory,
			  struct error *err);

/* The id by which the kernel knows a v2 cgroup, or 0. */
uint64_t cgroup_id_of(const char *directory);

/* Those of the cgroups below it too. */
id_vec cgroup_list_processes(const char *directory);

/*
 * A process's cgroup for this v1 controller, or else its v2 one, or NULL. The caller frees it.
 * is_out_of_sight may be NULL. It tells whether the process is outside of our cgroup namespace.
 */
char *cgroup_directory_of(pid_t pid, const char *controller, bool *is_out_of_sight);
