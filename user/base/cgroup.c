#include "base/cgroup.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/proc.h"

#define HEX_DIGITS "0123456789abcdef"
#define FILEID_KERNFS 0xfe

/*
 * The cgroupfs driver names a directory ID or RUNTIME-ID, and the systemd driver RUNTIME-ID.scope
 * or SLICE:RUNTIME:ID. conmon, which watches a container from outside, has its id too.
 */
struct container_id cgroup_container_in(const char *paths)
{
	struct container_id id = {};

	for (const char *at = paths; *at;) {
		size_t length = strspn(at, HEX_DIGITS);
		bool is_monitor = at - paths >= 7 && starts_with(at - 7, "conmon-");

		if (length == CONTAINER_ID_LENGTH && at > paths && strchr("/-:", at[-1]) &&
		    !is_monitor &&
		    (strchr("/\n", at[length]) || starts_with(at + length, ".scope")))
			memcpy(id.text, at, length);
		at += MAX(length, 1);
	}
	/* Kubernetes' systemd driver writes a UID's dashes as underscores. */
	for (const char *at = strstr(paths, "kubepods"); at && (at = strstr(at + 1, "pod"));) {
		size_t length = strspn(at + strlen("pod"), HEX_DIGITS "-_");

		for (size_t i = 0; length >= POD_UID_LENGTH - 4 && i < MIN(length, POD_UID_LENGTH);
		     i++)
			id.pod[i] =
				(char)(at[strlen("pod") + i] == '_' ? '-' : at[strlen("pod") + i]);
	}
	return id;
}

static struct container_id container_of_id(uint64_t cgroup_id)
{
	scoped(memory) struct file_handle *handle = xcalloc(1, sizeof(*handle) + sizeof(cgroup_id));
	scoped(fd) int root = open(CGROUP_ROOT, O_RDONLY | O_CLOEXEC);
	scoped(memory) char *link = NULL;
	scoped(fd) int directory = -1;
	char path[PATH_MAX] = "";

	handle->handle_bytes = sizeof(cgroup_id);
	handle->handle_type = FILEID_KERNFS;
	memcpy(handle->f_handle, &cgroup_id, sizeof(cgroup_id));
	directory = cgroup_id_of(CGROUP_ROOT) ? open_by_handle_at(root, handle, O_PATH | O_CLOEXEC)
					      : -1;
	link = string_printf("/proc/self/fd/%d", directory);
	if (readlink(link, path, sizeof(path) - 1) <= 0)
		return (struct container_id){ .is_unknown = true };
	return cgroup_container_in(path);
}

struct container_id cgroup_container_of(pid_t pid, uint64_t cgroup_id)
{
	char text[8192];

	if (proc_read(text, sizeof(text), "/proc/%d/cgroup", pid) > 0)
		return cgroup_container_in(text);
	return container_of_id(cgroup_id);
}

static long file_system_of(const char *path)
{
	struct statfs status;

	return statfs(path, &status) == 0 ? status.f_type : 0;
}

static bool is_cgroup(const char *path)
{
	scoped(memory) char *inside = concat(path, "/.", NULL);

	return file_system_of(inside) == CGROUP2_SUPER_MAGIC ||
	       file_system_of(inside) == CGROUP_SUPER_MAGIC;
}

int cgroup_find(const char *path, char **directory, struct error *err)
{
	scoped(memory) char *under_root =
		concat(CGROUP_ROOT "/", path + (starts_with(path, "0::") ? 3 : 0), NULL);

	if (!*path || (!is_cgroup(path) && !is_cgroup(under_root)))
		return error_set(err, -ENOENT,
				 "there is no cgroup '%s'; name a directory under " CGROUP_ROOT
				 ", as `systemd-cgls` or /proc/PID/cgroup lists them",
				 path);
	*directory = resolve_path(is_cgroup(path) ? path : under_root);
	return 0;
}

uint64_t cgroup_id_of(const char *directory)
{
	struct stat status;

	return file_system_of(directory) == CGROUP2_SUPER_MAGIC && stat(directory, &status) == 0
		       ? status.st_ino
		       : 0;
}

static void walk_cleanup(FTS **walk)
{
	if (*walk)
		fts_close(*walk);
}

static FTS *walk_start(const char *root)
{
	return fts_open((char *[]){ (char *)root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT,
			NULL);
}

static const char *next_directory(FTS *walk)
{
	for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_D)
			return entry->fts_path;
	}
	return NULL;
}

/* With v1, a container is in every hierarchy, and any will do. */
int cgroup_find_container(const char *root, const char *prefix, char **directory, struct error *err)
{
	scoped(walk) FTS *walk = walk_start(root);
	scoped(memory) char *best = NULL;
	struct container_id found = {};

	/* kubectl shows an id as "containerd://ID". */
	prefix = lbasename(prefix);
	for (const char *path; *prefix && (path = next_directory(walk));) {
		struct container_id id = cgroup_container_in(strrchr(path, '/') ?: path);

		if (!*id.text || strncasecmp(id.text, prefix, strlen(prefix)) != 0)
			continue;
		if (best && strcmp(id.text, found.text) != 0)
			return error_set(err, -EINVAL,
					 "'%s' begins the ids of several containers, %.16s and "
					 "%.16s; give more of it",
					 prefix, found.text, id.text);
		if (!best || (cgroup_id_of(path) && !cgroup_id_of(best)))
			best = reconcat(best, path, NULL);
		found = id;
	}
	if (!best)
		return error_set(err, -ENOENT,
				 "no running container is '%s'; give its id from `docker ps`, "
				 "`podman ps` or "
				 "`crictl ps`, or its name in the first two, or use --cgroup",
				 prefix);
	*directory = xstrdup(best);
	return 0;
}

id_vec cgroup_list_processes(const char *directory)
{
	scoped(walk) FTS *walk = walk_start(directory);
	id_vec pids = {};

	for (const char *path; (path = next_directory(walk));) {
		scoped(memory) char *list_path = concat(path, "/cgroup.procs", NULL);
		scoped(file) FILE *list = fopen(list_path, "re");
		char line[32];

		/* One that is outside of our pid namespace is listed as 0. */
		while (list && fgets(line, sizeof(line), list)) {
			if (*line != '0')
				vec_push(&pids, strtoul(line, NULL, 10));
		}
	}
	return pids;
}

char *cgroup_directory_of(pid_t pid, const char *controller, bool *is_out_of_sight)
{
	scoped(memory) char *wanted = concat(",", controller ?: "", ",", NULL);
	const char *unified = NULL;
	char text[8192];

	proc_read(text, sizeof(text), "/proc/%d/cgroup", pid);
	if (is_out_of_sight)
		*is_out_of_sight = strstr(text, ":/..");
	for (char *rest = text, *path;
	     (path = strsep(&rest, "\n")) && strsep(&path, ":") && path;) {
		const char *controllers = strsep(&path, ":");
		scoped(memory) char *list = concat(",", controllers, ",", NULL);

		/* One outside of our cgroup namespace has a path that climbs. */
		if (!path || starts_with(path, "/.."))
			continue;
		if (strcmp(path, "/") == 0)
			path = "";
		if (!*controllers)
			unified = path;
		else if (strstr(list, wanted))
			return concat(CGROUP_ROOT "/", controllers, path, NULL);
	}
	return unified ? concat(CGROUP_ROOT, unified, NULL) : NULL;
}
