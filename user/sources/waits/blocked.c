#include "sources/waits/blocked.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/proc.h"

/* It asks for no fresh attributes, as the thread may be waiting for that very file's server. */
static enum wait_reason reason_of_descriptor(pid_t pid, pid_t tid, int fd,
					     const struct gpu_majors *majors)
{
	scoped(memory) char *path = string_printf("/proc/%d/task/%d/fd/%d", pid, tid, fd);
	struct statx status;

	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0)
		return WAIT_OTHER;
	return wait_reason_of_file(status.stx_mode, 0,
				   gpu_driver_of(majors, status.stx_mode, status.stx_rdev_major));
}

enum wait_reason blocked_reason(pid_t pid, pid_t tid, const struct gpu_majors *majors,
				struct awaited_file *awaited)
{
	uint64_t number, first, second;
	enum wait_reason reason;
	char text[256], *rest;
	int fd;

	if (proc_read(text, sizeof(text), "/proc/%d/task/%d/syscall", pid, tid) <= 0)
		return WAIT_OTHER;
	number = strtoull(text, &rest, 10);
	if (rest == text)
		return WAIT_OTHER;
	first = strtoull(rest, &rest, 16);
	second = strtoull(rest, &rest, 16);
	reason = wait_reason_of_call(number, first, second);
	fd = (int)first;
	if (reason == WAIT_BY_POLLED_FILE &&
	    proc_read_memory(tid, first, &fd, sizeof(fd)) != sizeof(fd))
		return WAIT_OTHER;
	if (reason > WAIT_REASONS)
		reason = reason_of_descriptor(pid, tid, fd, majors);
	*awaited = awaited_file_of(number, reason, fd);
	return reason;
}
