#include "base/rooted.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/util.h"

int rooted_root_of(pid_t tid)
{
	scoped(memory) char *path = string_printf("/proc/%d/root", tid);

	return open(path, O_PATH | O_CLOEXEC);
}

int rooted_handle(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

/* Some of /proc's and /sys's files are regular, and act when read. They have no size. */
int rooted_read_handle(int handle)
{
	scoped(memory) char *link = string_printf("/proc/self/fd/%d", handle);
	struct stat status;

	if (fstat(handle, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size)
		return -1;
	return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int rooted_read(int root, const char *path)
{
	scoped(fd) int handle = rooted_handle(root, path);

	return rooted_read_handle(handle);
}
