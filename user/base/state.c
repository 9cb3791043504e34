#include "base/state.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/util.h"

#define DIRECTORY_NAME "/opscope"
#define DIRECTORY_MODE 0755
#define FILE_MODE 0644

/*
 * Many hosts mount /run with noexec, and hardened ones /dev/shm too. /tmp is left out: once its
 * cleaner has removed a library that a command still preloads, anyone could put theirs there.
 */
static const char *const parents[] = { "/var/lib", "/run", "/dev/shm", "/dev" };

static bool is_only_roots(const struct stat *status)
{
	return status->st_uid == 0 && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* In a sticky directory, others can add entries, but cannot remove or rename root's. */
static bool guards_roots_entries(const char *parent)
{
	struct stat status;

	return stat(parent, &status) == 0 &&
	       (is_only_roots(&status) || (status.st_uid == 0 && status.st_mode & S_ISVTX));
}

/* A link counts if root made it. */
static bool is_trusted(const char *parent, const char *directory, struct stat *status)
{
	return guards_roots_entries(parent) && lstat(directory, status) == 0 &&
	       status->st_uid == 0 && stat(directory, status) == 0 && S_ISDIR(status->st_mode) &&
	       is_only_roots(status);
}

/* Makes our directory there if need be, and lets every user read it. Returns the file's path. */
static char *prepare_path(const char *parent, const char *name)
{
	scoped(memory) char *directory = concat(parent, DIRECTORY_NAME, NULL);
	struct stat status;

	mkdir(directory, DIRECTORY_MODE);
	if (!is_trusted(parent, directory, &status))
		return NULL;
	if ((status.st_mode & DIRECTORY_MODE) != DIRECTORY_MODE &&
	    chmod(directory, status.st_mode | DIRECTORY_MODE) != 0)
		return NULL;
	return concat(directory, "/", name, NULL);
}

/* Without replaces, a file that is already there is kept. */
static bool write_whole(const char *path, const void *bytes, size_t size_bytes, bool replaces)
{
	scoped(memory) char *draft = concat(path, ".XXXXXX", NULL);
	scoped(fd) int fd = mkostemp(draft, O_CLOEXEC);
	bool is_written;

	if (fd < 0)
		return false;
	is_written =
		write(fd, bytes, size_bytes) == (ssize_t)size_bytes && fchmod(fd, FILE_MODE) == 0;
	if (is_written && replaces)
		is_written = rename(draft, path) == 0;
	else if (is_written)
		is_written = link(draft, path) == 0 || errno == EEXIST;
	unlink(draft);
	return is_written;
}

char *state_find(const char *name)
{
	time_t newest_time = 0;
	char *newest = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		scoped(memory) char *directory = concat(parents[i], DIRECTORY_NAME, NULL);
		scoped(memory) char *path = concat(directory, "/", name, NULL);
		struct stat status;

		if (!is_trusted(parents[i], directory, &status) || stat(path, &status) != 0 ||
		    (newest && status.st_mtime <= newest_time))
			continue;
		free(newest);
		newest = xstrdup(path);
		newest_time = status.st_mtime;
	}
	return newest;
}

bool state_replace(const char *name, const void *bytes, size_t size_bytes)
{
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		scoped(memory) char *path = prepare_path(parents[i], name);

		if (path && write_whole(path, bytes, size_bytes, true))
			return true;
	}
	return false;
}

static bool allows_code(const char *path)
{
	struct statvfs mount;

	return statvfs(path, &mount) == 0 && !(mount.f_flag & ST_NOEXEC);
}

char *state_add_library(const char *name, const void *bytes, size_t size_bytes)
{
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		scoped(memory) char *path = prepare_path(parents[i], name);

		/* Our directory can be a mount of its own, so the file is what is asked. */
		if (path &&
		    (access(path, F_OK) == 0 || write_whole(path, bytes, size_bytes, false)) &&
		    allows_code(path))
			return xstrdup(path);
	}
	return NULL;
}
