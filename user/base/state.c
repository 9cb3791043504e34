#include "base/state.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/util.h"

#define DIRECTORY_MODE 0755
#define FILE_MODE 0644

bool state_prepare_directory(void)
{
	struct stat status;

	if ((mkdir(STATE_DIRECTORY, DIRECTORY_MODE) != 0 && errno != EEXIST) ||
	    stat(STATE_DIRECTORY, &status) != 0)
		return false;
	if ((status.st_mode & DIRECTORY_MODE) == DIRECTORY_MODE)
		return true;
	return chmod(STATE_DIRECTORY, status.st_mode | DIRECTORY_MODE) == 0;
}

bool state_write(const char *path, const void *bytes, size_t size_bytes, bool replaces)
{
	scoped(memory) char *draft = concat(path, ".XXXXXX", NULL);
	scoped(fd) int fd = state_prepare_directory() ? mkostemp(draft, O_CLOEXEC) : -1;
	bool is_written;
	int failure;

	if (fd < 0)
		return false;
	errno = ENOSPC; /* a short write sets none */
	is_written =
		write(fd, bytes, size_bytes) == (ssize_t)size_bytes && fchmod(fd, FILE_MODE) == 0;
	if (is_written && replaces)
		is_written = rename(draft, path) == 0;
	else if (is_written)
		is_written = link(draft, path) == 0 || errno == EEXIST;
	failure = errno;
	unlink(draft);
	errno = failure;
	return is_written;
}
