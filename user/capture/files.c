#include "capture/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/place.h"
#include "capture/format.h"

#define MAX_FILES 10000

/* The message describes errno. */
static int cannot_read(const char *path, struct error *err)
{
	const char *remedy = "name a file that `opscope record` wrote";

	if (errno == EACCES && geteuid() == 0)
		remedy = "root follows no link for the user who ran sudo, so give its real path";
	else if (errno == EACCES)
		remedy = "it is private to the user who recorded it, so use sudo";
	else if (errno == EMFILE)
		remedy = "raise `ulimit -n`";
	return error_set(err, -errno, "cannot read %s: %m; %s", path, remedy);
}

static mode_t type_of(int fd)
{
	struct stat status = {};

	fstat(fd, &status);
	return status.st_mode & S_IFMT;
}

int capture_open_own(const char *path, FILE **stream, struct error *err)
{
	WITH_PLACE(place, path);
	/* A FIFO must not block the open. */
	scoped(fd) int fd = place_open(&place, O_RDONLY | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return cannot_read(path, err);
	if (type_of(fd) != S_IFREG)
		return error_set(err, -EINVAL, "%s is not a regular file; name a capture", path);
	*stream = fdopen(fd_take(&fd), "r");
	return 0;
}

int capture_file_open(const struct capture_file *file, FILE **stream, struct error *err)
{
	if (file->fd < 0)
		return capture_open_own(file->path, stream, err);
	lseek(file->fd, 0, SEEK_SET);
	*stream = fdopen(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), "r");
	return *stream ? 0 : cannot_read(file->path, err);
}

/* Copies a pipe, as a merge reads a capture twice. It stops early if that is no capture. */
static int copy_stream(int fd)
{
	scoped(fd) int copy = memfd_create("capture", MFD_CLOEXEC);
	struct capture_header header;
	char block[1 << 16];
	ssize_t size_bytes;

	while ((size_bytes = read(fd, block, sizeof(block))) > 0) {
		if (write(copy, block, size_bytes) != size_bytes)
			return -1;
		if (pread(copy, &header, sizeof(header), 0) == sizeof(header) &&
		    memcmp(header.magic, CAPTURE_MAGIC, sizeof(header.magic)) != 0)
			break;
	}
	return size_bytes < 0 ? -1 : fd_take(&copy);
}

static bool can_user_read(const char *path)
{
	WITH_OWNER_RIGHTS;

	return eaccess(path, R_OK) == 0;
}

/* Takes over the descriptor, which may be -1. */
static int add_file(struct capture_files *files, const char *path, int fd, bool is_in_directory,
		    struct error *err)
{
	vec_push(&files->list, { xstrdup(path), fd, is_in_directory });
	files->holds_descriptors |= fd >= 0;
	if (files->list.count > MAX_FILES)
		return error_set(err, -E2BIG, "a report takes at most %d captures; name fewer",
				 MAX_FILES);
	return 0;
}

static int add_entry(struct capture_files *files, const char *path, struct error *err)
{
	scoped(fd) int fd = -1;

	if (can_user_read(path) || errno != EACCES)
		return add_file(files, path, -1, true, err);
	fd = place_open_input(path, O_NONBLOCK);
	if (fd < 0 && errno != ENOENT)
		return cannot_read(path, err);
	return type_of(fd) == S_IFREG ? add_file(files, path, fd_take(&fd), true, err) : 0;
}

static int is_capture(const struct dirent *entry)
{
	const char *extension = strrchr(entry->d_name, '.');

	return extension && strcmp(extension, ".ops") == 0;
}

static int add_directory(struct capture_files *files, const char *path, int fd, struct error *err)
{
	struct dirent **entries = NULL;
	int count = scandirat(fd, ".", &entries, is_capture, alphasort);
	int result = count < 0 ? cannot_read(path, err) : 0;
	size_t before = files->list.count;
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, 2 * (rlim_t)MAX(count, 0)));
	setrlimit(RLIMIT_NOFILE, &limit);
	for (int i = 0; i < count; i++) {
		scoped(memory) char *entry = concat(path, "/", entries[i]->d_name, NULL);

		if (!result)
			result = add_entry(files, entry, err);
		free(entries[i]);
	}
	free(entries);
	if (!result && files->list.count == before)
		return error_set(err, -ENOENT,
				 "the directory %s has no capture; name a file that `opscope "
				 "record` wrote",
				 path);
	return result;
}

int capture_files_add(struct capture_files *files, const char *path, struct error *err)
{
	bool is_stdin = strcmp(path, "-") == 0;
	scoped(fd) int fd =
		is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : place_open_input(path, 0);
	const char *name = is_stdin ? "standard input" : path;

	if (fd < 0)
		return cannot_read(name, err);
	if (isatty(fd))
		return error_set(err, -EINVAL,
				 "%s is a terminal; pipe a capture in, or name a file", name);
	if (type_of(fd) == S_IFDIR && !is_stdin)
		return add_directory(files, path, fd, err);
	if (type_of(fd) != S_IFREG) {
		int copy = copy_stream(fd);

		return copy < 0 ? cannot_read(name, err) : add_file(files, name, copy, false, err);
	}
	if (!is_stdin && owner_inherited_fd(path) < 0 && can_user_read(path))
		return add_file(files, path, -1, false, err);
	return add_file(files, name, fd_take(&fd), false, err);
}

void capture_files_cleanup(struct capture_files *files)
{
	vec_for_each(file, &files->list) {
		free(file->path);
		free(file->problem);
		fd_cleanup(&file->fd);
	}
	vec_free(&files->list);
	files->holds_descriptors = false;
}
