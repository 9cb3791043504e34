/*
 * The functions that opscope and its static libraries call, and that glibc 2.28 lacks. Only the
 * portable build has this file. A call to any other new function fails its link.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

void arc4random_buf(void *buf, size_t size)
{
	for (char *next = buf; size;) {
		ssize_t got = getrandom(next, size, 0);

		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			abort();
		next += got;
		size -= got;
	}
}

uint32_t arc4random(void)
{
	uint32_t value;

	arc4random_buf(&value, sizeof(value));
	return value;
}

int close_range(unsigned int fd, unsigned int max_fd, int flags)
{
	return (int)syscall(SYS_close_range, fd, max_fd, flags);
}

/* Reports are also made on kernels before 5.9, which have no close_range. */
void closefrom(int lowfd)
{
	if (close_range(lowfd, ~0U, 0) == 0)
		return;
	for (int fd = lowfd, limit = getdtablesize(); fd < limit; fd++)
		close(fd);
}

pid_t gettid(void)
{
	return (pid_t)syscall(SYS_gettid);
}

int mount_setattr(int dfd, const char *path, unsigned int flags, struct mount_attr *uattr,
		  size_t size)
{
	return (int)syscall(SYS_mount_setattr, dfd, path, flags, uattr, size);
}
