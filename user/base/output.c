#include "base/output.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/owner.h"

#define OWN_DESCRIPTORS "/proc/self/fd"

static mode_t current_umask(void)
{
	mode_t mask = umask(0077);

	umask(mask);
	return mask;
}

static char *sibling_of(const char *path, const char *name)
{
	return string_printf("%.*s%s", (int)(lbasename(path) - path), path, name);
}

static char *new_draft_path(const char *path)
{
	scoped(memory) char *name = string_printf(".opscope-%08x%08x", arc4random(), arc4random());

	return sibling_of(path, name);
}

/* Describes errno. */
static int cannot_write(const char *path, const struct owner_rights *rights, const char *remedy,
			struct error *err)
{
	if (rights->are_taken && (errno == EACCES || errno == EPERM))
		remedy = OWNER_REMEDY;
	else if (errno == ENOSPC || errno == EDQUOT)
		remedy = "free some space, or write it elsewhere";
	return error_set(err, -errno, "cannot write %s: %m; %s", path, remedy);
}

/* /dev/stdout may lead to a regular file, and is still no name to replace. */
bool output_is_stream(const char *path)
{
	WITH_OWNER_RIGHTS;
	struct stat status;

	return strcmp(path, "-") == 0 || starts_with(path, "/dev/std") ||
	       starts_with(path, "/dev/fd/") || starts_with(path, "/proc/") ||
	       (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

/* Foresees the failures of the commit, which may be hours away. Sets errno. */
static bool can_replace(const char *path, const char *directory)
{
	struct stat file, parent;
	uid_t user = geteuid();

	if (lstat(path, &file) != 0)
		return errno == ENOENT;
	if (user == 0 || file.st_uid == user || stat(directory, &parent) != 0 ||
	    !(parent.st_mode & S_ISVTX) || parent.st_uid == user)
		return true;
	errno = EPERM;
	return false;
}

/* A draft without a name leaves nothing behind, however we end. NFS and FAT have no such files. */
static int open_draft(const char *path, const char *directory, char **draft_path)
{
	int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0 && eaccess("/proc/self", F_OK) == 0)
		return fd;
	fd_cleanup(&fd);
	*draft_path = new_draft_path(path);
	return open(*draft_path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
}

int output_create(struct output *output, const char *path, mode_t mode, struct error *err)
{
	WITH_OWNER_RIGHTS;
	scoped(memory) char *directory = sibling_of(path, ".");
	scoped(memory) char *draft_path = NULL;
	struct stat status;
	int fd;

	if (!*path)
		return error_set(err, -EINVAL, "an output file's name is empty; give it a name");
	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return error_set(err, -EINVAL,
				 "cannot write %s: it is a directory; name a regular file", path);
	fd = can_replace(path, directory) ? open_draft(path, directory, &draft_path) : -1;
	if (fd < 0)
		return cannot_write(path, &rights, "choose a directory that exists and is writable",
				    err);
	/* Some file systems have no modes, and the file serves just as well there. */
	fchmod(fd, mode & ~current_umask());
	*output = (struct output){ .fd = fd,
				   .path = xstrdup(path),
				   .is_draft = true,
				   .draft_path = draft_path ? xstrdup(draft_path) : NULL };
	return 0;
}

static int inherited_fd(const char *path)
{
	return strcmp(path, "-") == 0 ? STDOUT_FILENO : owner_inherited_fd(path);
}

int output_check_stream(const char *path, struct error *err)
{
	WITH_OWNER_RIGHTS;

	if (inherited_fd(path) >= 0 || eaccess(path, W_OK) == 0)
		return 0;
	return cannot_write(path, &rights, "name a regular file", err);
}

int output_open_stream(struct output *output, const char *path, bool waits, struct error *err)
{
	WITH_OWNER_RIGHTS;
	int inherited = inherited_fd(path), fd;
	struct stat status;

	if (inherited >= 0)
		fd = fcntl(inherited, F_DUPFD_CLOEXEC, 0);
	else
		fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC | (waits ? 0 : O_NONBLOCK));
	if (fd < 0 && errno == ENXIO && stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
		return error_set(err, -EAGAIN,
				 "cannot write %s: nothing reads that FIFO; start its reader first",
				 path);
	if (fd < 0)
		return cannot_write(path, &rights, "name a regular file", err);
	/* This also clears O_NONBLOCK. */
	if (inherited < 0)
		fcntl(fd, F_SETFL, O_APPEND);
	*output = (struct output){
		.fd = fd, .path = xstrdup(strcmp(path, "-") == 0 ? "standard output" : path)
	};
	return 0;
}

int output_create_or_stream(struct output *output, const char *path, mode_t mode, struct error *err)
{
	if (output_is_stream(path))
		return output_open_stream(output, path, true, err);
	return output_create(output, path, mode, err);
}

static bool name_draft(struct output *output)
{
	scoped(memory) char *link = string_printf(OWN_DESCRIPTORS "/%d", output->fd);

	if (output->draft_path)
		return true;
	output->draft_path = new_draft_path(output->path);
	return linkat(AT_FDCWD, link, AT_FDCWD, output->draft_path, AT_SYMLINK_FOLLOW) == 0;
}

/* The parked file has a fixed name, so that recorders that are killed leave at most one. */
static bool keep_previous(struct output *output)
{
	scoped(memory) char *old_path = concat(output->path, ".old", NULL);
	scoped(memory) char *parked_name = concat(".", lbasename(output->path), ".older", NULL);
	scoped(memory) char *parked_path = sibling_of(output->path, parked_name);
	struct stat status;

	if (lstat(output->path, &status) != 0)
		return errno == ENOENT;
	if (lstat(old_path, &status) == 0 && !S_ISDIR(status.st_mode) &&
	    rename(old_path, parked_path) == 0)
		output->parked_path = xstrdup(parked_path);
	output->has_previous = rename(output->path, old_path) == 0;
	return output->has_previous;
}

/* After keep_previous(), whether or not that succeeded. */
static void put_previous_back(struct output *output)
{
	scoped(memory) char *old_path = concat(output->path, ".old", NULL);

	if ((!output->has_previous || rename(old_path, output->path) == 0) && output->parked_path)
		rename(output->parked_path, old_path);
	free(output->parked_path);
	output->parked_path = NULL;
	output->has_previous = false;
}

int output_commit(struct output *output, bool keep_old, struct error *err)
{
	WITH_OWNER_RIGHTS;
	int result = 0;

	if (!output->is_draft)
		return 0;
	if (!name_draft(output))
		return cannot_write(output->path, &rights, "keep its directory in place", err);
	if (keep_old && !keep_previous(output))
		result = error_set(err, -errno,
				   "cannot keep the previous %s as %s.old: %m; move it away",
				   output->path, output->path);
	else if (rename(output->draft_path, output->path) != 0)
		result = cannot_write(output->path, &rights, "choose another name", err);
	if (result) {
		put_previous_back(output);
		return result;
	}
	free(output->draft_path);
	output->draft_path = NULL;
	output->is_draft = false;
	return 0;
}

bool output_retract(struct output *output)
{
	WITH_OWNER_RIGHTS;
	scoped(memory) char *partial_path = concat(output->path, ".partial", NULL);

	if (!output->has_previous || !output_is_in_place(output) ||
	    rename(output->path, partial_path) != 0)
		return false;
	put_previous_back(output);
	return true;
}

void output_settle(struct output *output)
{
	WITH_OWNER_RIGHTS;

	if (output->parked_path)
		unlink(output->parked_path);
	free(output->parked_path);
	output->parked_path = NULL;
	output->has_previous = false;
}

bool output_is_in_place(const struct output *output)
{
	WITH_OWNER_RIGHTS;
	struct stat ours, named;

	return fstat(output->fd, &ours) == 0 && stat(output->path, &named) == 0 &&
	       ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

int output_restore(struct output *output, struct error *err)
{
	WITH_OWNER_RIGHTS;
	struct output copy = {};
	struct stat status;
	off_t offset = 0;
	int result;

	if (lstat(output->path, &status) == 0)
		return error_set(err, -EEXIST,
				 "cannot write %s: another file has replaced it; choose a name "
				 "that nothing else writes",
				 output->path);
	fstat(output->fd, &status);
	result = output_create(&copy, output->path, status.st_mode & ACCESSPERMS, err);
	while (!result && offset < status.st_size) {
		if (sendfile(copy.fd, output->fd, &offset, status.st_size - offset) <= 0)
			result = cannot_write(output->path, &rights, "write it elsewhere", err);
	}
	if (!result)
		result = output_commit(&copy, false, err);
	output_cleanup(result ? &copy : output);
	if (!result)
		*output = copy;
	return result;
}

void output_cleanup(struct output *output)
{
	WITH_OWNER_RIGHTS;

	if (!output->path)
		return;
	output_settle(output);
	if (output->draft_path)
		unlink(output->draft_path);
	close(output->fd);
	free(output->draft_path);
	free(output->path);
	*output = (struct output){};
}
