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

/* The file has the number, six arguments, sp and pc. Outside of a call it has no arguments. */
struct blocked_call blocked_call_of(pid_t pid, pid_t tid)
{
	uint64_t words[8];
	char text[256], *rest;
	int64_t number;

	proc_read(text, sizeof(text), "/proc/%d/task/%d/syscall", pid, tid);
	number = strtoll(text, &rest, 10);
	if (rest == text || number < 0)
		return (struct blocked_call){ .number = -1 };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = strtoull(rest, &rest, 16);
	return (struct blocked_call){ number, words[0], words[1], words[6], words[7] };
}

enum wait_reason blocked_reason(pid_t pid, pid_t tid, const struct blocked_call *call,
				const struct gpu_majors *majors, struct awaited_file *awaited)
{
	enum wait_reason reason = wait_reason_of_call(call->number, call->first, call->second);
	int fd = (int)call->first;

	if (reason == WAIT_BY_POLLED_FILE &&
	    proc_read_memory(tid, call->first, &fd, sizeof(fd)) != sizeof(fd))
		return WAIT_OTHER;
	if (reason > WAIT_REASONS)
		reason = reason_of_descriptor(pid, tid, fd, majors);
	*awaited = awaited_file_of(call->number, reason, fd);
	return reason;
}
