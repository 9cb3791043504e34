#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/owner.h"
#include "base/util.h"

static mode_t current_umask(void)
{
	mode_t mask = umask(0077);

	umask(mask);
	return mask;
}

/* /dev/stdout may lead to a regular file, and is still no name to replace. */
static bool is_stream(const char *path)
{
	struct stat status;

	return starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") ||
	       starts_with(path, "/proc/") ||
	       (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

int output_create(struct output *output, const char *path, mode_t mode, struct error *err)
{
	scoped(memory) char *draft_path = string_printf("%s.XXXXXX", path);
	struct stat status;
	int fd;

	if (!*path)
		return error_set(err, -EINVAL, "an output file's name is empty; give it a name");
	if (is_stream(path) || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
		return error_set(err, -EINVAL, "cannot write %s: it is %s; name a regular file",
				 path, is_stream(path) ? "a device or a pipe" : "a directory");
	fd = mkostemp(draft_path, O_CLOEXEC);
	if (fd < 0)
		return error_set(
			err, -errno,
			"cannot write %s: %m; choose a directory that exists and is writable",
			path);
	/* Some file systems have no modes, and the file serves just as well there. */
	fchmod(fd, mode & ~current_umask());
	owner_give(fd);
	*output = (struct output){ .fd = fd,
				   .path = xstrdup(path),
				   .draft_path = xstrdup(draft_path) };
	return 0;
}

int output_create_or_stream(struct output *output, const char *path, mode_t mode, struct error *err)
{
	bool is_stdout = strcmp(path, "-") == 0;
	int fd;

	if (!is_stdout && !is_stream(path))
		return output_create(output, path, mode, err);
	fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
		       : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno, "cannot write %s: %m; name a regular file", path);
	*output =
		(struct output){ .fd = fd, .path = xstrdup(is_stdout ? "standard output" : path) };
	return 0;
}

int output_commit(struct output *output, bool keep_old, struct error *err)
{
	scoped(memory) char *old_path = string_printf("%s.old", output->path);

	if (!output->draft_path)
		return 0;
	if (keep_old && rename(output->path, old_path) != 0 && errno != ENOENT)
		return error_set(err, -errno, "cannot keep the previous %s as %s: %m; move it away",
				 output->path, old_path);
	if (rename(output->draft_path, output->path) != 0)
		return error_set(err, -errno, "cannot write %s: %m; choose another name",
				 output->path);
	free(output->draft_path);
	output->draft_path = NULL;
	return 0;
}

void output_cleanup(struct output *output)
{
	if (!output->path)
		return;
	if (output->draft_path)
		unlink(output->draft_path);
	close(output->fd);
	free(output->draft_path);
	free(output->path);
	*output = (struct output){};
}
