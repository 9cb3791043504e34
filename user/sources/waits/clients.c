#include "sources/waits/clients.h"

#include <fcntl.h>
#include <linux/major.h>
#include <poll.h>
#include <sys/stat.h>

#include "wait_reason.h"

#define MAX_DESCRIPTORS 1024 /* of one wait */
#define EPOLL_ENTRY "tfd:"

/* Of the target's memory. /proc/PID/mem leaves a page shared with a forked child as it is. */
static bool read_memory(const struct thread_snapshot *thread, uint64_t address, void *buffer,
			size_t size_bytes)
{
	scoped(fd) int memory = proc_open("/proc/%u/task/%u/mem", thread->id.pid, thread->id.tid);

	return pread(memory, buffer, size_bytes, (off_t)address) == (ssize_t)size_bytes;
}

static void add_epolled(id_vec *fds, const struct thread_snapshot *thread, uint32_t epoll)
{
	int fd = proc_open("/proc/%u/task/%u/fdinfo/%u", thread->id.pid, thread->id.tid, epoll);
	scoped(file) FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char line[256];

	while (file && fds->count < MAX_DESCRIPTORS && fgets(line, sizeof(line), file)) {
		if (starts_with(line, EPOLL_ENTRY))
			vec_push(fds, strtoul(line + strlen(EPOLL_ENTRY), NULL, 10));
	}
}

static void add_polled(id_vec *fds, const struct thread_snapshot *thread, uint64_t address,
		       size_t count)
{
	struct pollfd polled[MAX_DESCRIPTORS];

	if (!read_memory(thread, address, polled, count * sizeof(*polled)))
		return;
	for (size_t i = 0; i < count; i++) {
		if (polled[i].events & POLLIN)
			vec_push(fds, polled[i].fd);
	}
}

static void add_selected(id_vec *fds, const struct thread_snapshot *thread, uint64_t address,
			 size_t count)
{
	uint8_t bits[MAX_DESCRIPTORS / 8];

	if (!read_memory(thread, address, bits, howmany(count, 8)))
		return;
	for (size_t i = 0; i < count; i++) {
		if (bits[i / 8] >> i % 8 & 1)
			vec_push(fds, i);
	}
}

/* Those that the thread's system call waits to read from. */
static id_vec awaited_descriptors(const struct thread_snapshot *thread)
{
	uint64_t first = syscall_argument(&thread->regs, 0);
	uint64_t second = syscall_argument(&thread->regs, 1);
	id_vec fds = {};

	switch (syscall_number(&thread->regs)) {
	case LEGACY_NR_EPOLL_WAIT:
	case __NR_epoll_pwait:
	case __NR_epoll_pwait2:
		add_epolled(&fds, thread, first);
		break;
	case LEGACY_NR_POLL:
	case __NR_ppoll:
		add_polled(&fds, thread, first, MIN((uint32_t)second, MAX_DESCRIPTORS));
		break;
	case LEGACY_NR_SELECT:
	case __NR_pselect6:
		add_selected(&fds, thread, second, MIN((uint32_t)first, MAX_DESCRIPTORS));
		break;
	case __NR_accept:
	case __NR_accept4:
	case __NR_read:
	case __NR_readv:
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
		vec_push(&fds, first);
		break;
	default:
		break;
	}
	return fds;
}

/* It asks for no fresh attributes, as the file's server may be what does not answer. */
static struct statx status_of(pid_t pid, uint32_t fd)
{
	scoped(memory) char *path = string_printf("/proc/%d/fd/%u", pid, fd);
	struct statx status = {};

	statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &status);
	return status;
}

static bool is_terminal(struct statx status)
{
	uint32_t major = status.stx_rdev_major;

	return S_ISCHR(status.stx_mode) &&
	       (major == TTY_MAJOR || major == TTYAUX_MAJOR ||
		major - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT);
}

/* A target that has given its child another input than its own is taken to feed it. */
static bool is_fed_from_outside(pid_t pid, const struct table *targets)
{
	struct proc_stat stat = {};

	proc_read_process_stat(pid, &stat);
	return !table_find(targets, &stat.parent) ||
	       status_of(pid, STDIN_FILENO).stx_ino == status_of(stat.parent, STDIN_FILENO).stx_ino;
}

bool clients_are_awaited(struct snapshots *snapshots, const struct thread_snapshot *thread,
			 const struct table *targets)
{
	scoped(vec) id_vec fds = awaited_descriptors(thread);
	pid_t pid = (pid_t)thread->id.pid;

	vec_for_each(fd, &fds) {
		struct statx status = status_of(pid, *fd);

		if (S_ISREG(status.stx_mode))
			continue;
		if (is_terminal(status) ||
		    (*fd == STDIN_FILENO && is_fed_from_outside(pid, targets)) ||
		    (S_ISSOCK(status.stx_mode) && snapshots_is_served(snapshots, pid, (int)*fd)))
			return true;
	}
	return false;
}
