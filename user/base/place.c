#include "base/place.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define MAX_LINKS 40

/* An owner can change the mode, and a mount that is read-only here may be writable elsewhere. */
static bool can_user_write(int directory, const struct stat *status)
{
	WITH_OWNER_RIGHTS;

	return status->st_uid == geteuid() || faccessat(directory, ".", W_OK, AT_EACCESS) == 0 ||
	       (errno != EACCES && status->st_mode & (S_IWGRP | S_IWOTH));
}

/* The links of /proc lead where a process chooses, and not where their text says. */
static bool is_in_proc(int fd)
{
	struct statfs file_system;

	return fstatfs(fd, &file_system) != 0 || file_system.f_type == PROC_SUPER_MAGIC;
}

/*
 * Follows the path a name at a time. Returns a descriptor of the directory at its end, or -1 if
 * that is not root's alone. Only root's own links are followed. The way may lead through a sticky
 * directory such as /tmp, but not on to what the user could have moved there: a link, or a
 * directory that the user can write.
 */
static int walk(const char *path)
{
	scoped(memory) char *names = xstrdup(path);
	scoped(fd) int at = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
	struct stat directory, entry;
	bool was_writable = false;
	int links = 0;

	for (char *rest = names; fstat(at, &directory) == 0 && !is_in_proc(at);) {
		bool is_writable = can_user_write(at, &directory);
		const char *name = strtok_r(rest, "/", &rest);
		scoped(fd) int next = -1;
		char target[PATH_MAX] = "";

		if (!name)
			return is_writable ? -1 : fd_take(&at);
		if (is_writable && (was_writable || !(directory.st_mode & S_ISVTX) ||
				    directory.st_uid != 0 || strcmp(name, "..") == 0))
			return -1;
		was_writable = is_writable;
		next = openat(at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (fstat(next, &entry) != 0)
			return -1;
		if (S_ISLNK(entry.st_mode) && entry.st_uid == 0 && !is_writable &&
		    ++links <= MAX_LINKS && readlinkat(next, "", target, sizeof(target) - 1) > 0) {
			rest = names = reconcat(names, target, "/", rest, NULL);
			close(next);
			next = openat(at, *target == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
		} else if (!S_ISDIR(entry.st_mode)) {
			return -1;
		}
		close(at);
		at = fd_take(&next);
	}
	return -1;
}

/* Decides whose rights the path has, and leaves it to enter() to take them. */
static struct place find(const char *parent, const char *name, const char *path)
{
	int directory = owner_of_sudo() ? walk(parent) : -1;

	if (directory < 0)
		return (struct place){ false, AT_FDCWD, path };
	return (struct place){ true, directory, name };
}

/* Slashes at the end belong to the last name. */
static struct place find_parent(const char *path)
{
	const char *name = path + strlen(path);
	scoped(memory) char *parent = NULL;

	while (name > path && name[-1] == '/')
		name--;
	while (name > path && name[-1] != '/')
		name--;
	parent = xstrndup(path, name - path);
	return find(parent, name, path);
}

static struct place enter(struct place place)
{
	place.rights = owner_rights_take_if(!place.is_roots);
	return place;
}

struct place place_enter(const char *path)
{
	return enter(find_parent(path));
}

struct place place_enter_directory(const char *path)
{
	return enter(find(path, ".", path));
}

void place_cleanup(struct place *place)
{
	owner_rights_cleanup(&place->rights);
	fd_cleanup(&place->directory);
}

static int open_without_links(const struct place *place, int flags)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, place->directory, place->name, &how, sizeof(how));
}

int place_open(const struct place *place, int flags)
{
	if (place->is_roots)
		return open_without_links(place, flags);
	return openat(place->directory, place->name, flags | O_CLOEXEC);
}

int place_make_directory(const struct place *place, mode_t mode)
{
	scoped(fd) int made = -1;
	struct stat status;

	if (!place->is_roots)
		return mkdirat(place->directory, place->name, mode);
	if (mkdirat(place->directory, place->name, mode & ~(S_IWGRP | S_IWOTH)) != 0)
		return -1;
	made = place_open(place, O_RDONLY | O_DIRECTORY);
	if (owner_of_sudo() && fstat(made, &status) == 0 &&
	    fchown(made, 0, owner_of_sudo()->gid) == 0)
		fchmod(made, status.st_mode | S_IRGRP | S_IXGRP);
	return 0;
}

bool place_exists(const char *path)
{
	WITH_PLACE(place, path);

	return faccessat(place.directory, place.name, F_OK, AT_EACCESS) == 0;
}

void place_remove(const char *path, int flags)
{
	WITH_PLACE(place, path);

	unlinkat(place.directory, place.name, flags);
}

int place_open_directory(const char *path)
{
	WITH_DIRECTORY(place, path);

	return place_open(&place, O_RDONLY | O_DIRECTORY);
}

static bool make(const char *path, mode_t mode)
{
	WITH_PLACE(parent, path);

	return place_make_directory(&parent, mode) == 0;
}

int place_prepare_directory(const char *path, mode_t mode, bool *is_new, struct error *err)
{
	scoped(memory) char *inside = concat(path, "/.", NULL);
	int failure = make(path, mode) ? 0 : errno;
	WITH_PLACE(place, inside);

	*is_new = !failure;
	if (failure && failure != EEXIST)
		errno = failure;
	else if (faccessat(place.directory, place.name, W_OK, AT_EACCESS) == 0)
		return 0;
	return error_set(err, -errno, "cannot make the directory %s, or write in it: %m; %s", path,
			 place.rights.are_taken && errno == EACCES
				 ? PLACE_REMEDY
				 : "choose an -o whose parent exists, and that is no file");
}

static int open_as_user(const char *path, int flags)
{
	WITH_OWNER_RIGHTS;

	return open(path, flags | O_CLOEXEC);
}

static int open_as_root(const char *path, int flags)
{
	scoped(place) struct place place = find_parent(path);
	int fd = open_without_links(&place, flags);

	if (fd < 0 && errno == ELOOP)
		errno = EACCES;
	return fd;
}

int place_open_input(const char *path, int flags)
{
	int fd = owner_inherited_fd(path);

	if (fd >= 0 && !(flags & O_DIRECTORY))
		return fcntl(fd, F_DUPFD_CLOEXEC, 0);
	fd = open_as_user(path, O_RDONLY | O_NOCTTY | flags);
	if (fd >= 0 || errno != EACCES || !owner_of_sudo())
		return fd;
	return open_as_root(path, O_RDONLY | O_NOCTTY | flags);
}

FILE *place_fopen_input(const char *path)
{
	int fd = place_open_input(path, 0);

	return fd < 0 ? NULL : fdopen(fd, "r");
}
