/*
 * Why a thread is blocked, from the system call that it is in. The kernel side asks as a thread
 * leaves its CPU, and the recorder asks for threads that were already blocked.
 */
#pragma once

#include <linux/magic.h>

#include "arch/abi.h"
#include "gpu_driver.h"

/* The numbers are part of the capture format. */
enum wait_reason {
	WAIT_OTHER,
	WAIT_SLEEP,
	WAIT_LOCK,
	WAIT_DISK,
	WAIT_NETWORK,
	WAIT_PIPE,
	WAIT_CHILD,
	WAIT_GPU,
	WAIT_REASONS,
	/* These two are never stored: wait_reason_of_file() has the answer. */
	WAIT_BY_FILE,	     /* the first argument is its descriptor */
	WAIT_BY_POLLED_FILE, /* the first argument points to its descriptor */
};

/* Whom a thread has waited for. The numbers are part of the capture format. */
enum wait_party {
	PARTY_UNKNOWN,
	/* While blocked, by the socket that ended the wait. */
	PARTY_CLIENT, /* the socket listens, or was accepted, so the thread is a server's */
	PARTY_SERVER,
	/* While runnable, by the task that had the CPU before it. */
	PARTY_TARGET,
	PARTY_BYSTANDER,
	PARTY_RECORDER,
	PARTY_NOBODY, /* the CPU was waking from idle, or a cgroup's limit held the thread back */
	WAIT_PARTIES,
};

/* The descriptor of a wait that a socket can end. */
struct awaited_file {
	__u32 fd;
	__u16 has_fd;
	__u16 is_epoll;
};

#define NR_FUTEX_WAIT 455 /* newer than the headers, and the same on every architecture */

/*
 * A timed wait goes on as restart_syscall once its thread has been stopped, as by a debugger. Its
 * arguments remain: a sleep begins with a clock's number, and a futex's second is its operation.
 */
static inline enum wait_reason wait_reason_of_restart(__u32 first, __u32 second)
{
	const __u32 clocks = 16, futex_flags = 128 | 256, futex_wait_bitset = 9;

	if (first < clocks)
		return WAIT_SLEEP;
	return second & futex_flags && !(second & ~futex_flags & ~futex_wait_bitset) ? WAIT_LOCK
										     : WAIT_OTHER;
}

static inline enum wait_reason wait_reason_of_call(__u64 number, __u32 first, __u32 second)
{
	switch (number) {
	case __NR_restart_syscall:
		return wait_reason_of_restart(first, second);
	case __NR_nanosleep:
	case __NR_clock_nanosleep:
	case LEGACY_NR_PAUSE:
	case __NR_rt_sigsuspend:
	case __NR_rt_sigtimedwait:
		return WAIT_SLEEP;
	case LEGACY_NR_SELECT:
	case __NR_pselect6:
		return first ? WAIT_OTHER : WAIT_SLEEP;
	case LEGACY_NR_POLL:
	case __NR_ppoll:
		if (!second)
			return WAIT_SLEEP;
		return second == 1 ? WAIT_BY_POLLED_FILE : WAIT_OTHER;
	case __NR_futex:
	case __NR_futex_waitv:
	case NR_FUTEX_WAIT:
	case __NR_flock:
	case __NR_fcntl:
	case __NR_semop:
	case __NR_semtimedop:
		return WAIT_LOCK;
	case __NR_fsync:
	case __NR_fdatasync:
	case __NR_sync:
	case __NR_syncfs:
	case __NR_sync_file_range:
	case __NR_msync:
		return WAIT_DISK;
	case __NR_connect:
	case __NR_accept:
	case __NR_accept4:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
	case __NR_recvfrom:
	case __NR_recvmsg:
	case __NR_recvmmsg:
		return WAIT_NETWORK;
	case __NR_wait4:
	case __NR_waitid:
	case LEGACY_NR_VFORK:
		return WAIT_CHILD;
	case __NR_ioctl:
	case __NR_read:
	case __NR_write:
	case __NR_readv:
	case __NR_writev:
	case __NR_pread64:
	case __NR_pwrite64:
	case __NR_preadv:
	case __NR_pwritev:
	case __NR_preadv2:
	case __NR_pwritev2:
		return WAIT_BY_FILE;
	default:
		return WAIT_OTHER;
	}
}

static inline struct awaited_file awaited_file_of(__u64 number, enum wait_reason reason, __u32 fd)
{
	int is_epoll = number == LEGACY_NR_EPOLL_WAIT || number == __NR_epoll_pwait ||
		       number == __NR_epoll_pwait2;

	return (struct awaited_file){ fd, is_epoll || reason == WAIT_NETWORK, is_epoll };
}

/* Within the kernel, an eventfd and its like can pass for regular files. */
static inline enum wait_reason wait_reason_of_file(__u32 mode, __u64 magic, enum gpu_driver driver)
{
	if (magic == ANON_INODE_FS_MAGIC)
		return WAIT_OTHER;
	if (magic == DMA_BUF_MAGIC || driver)
		return WAIT_GPU;
	switch (mode >> FILE_TYPE_SHIFT) {
	case FILE_TYPE_PIPE:
		return WAIT_PIPE;
	case FILE_TYPE_SOCKET:
		return WAIT_NETWORK;
	case FILE_TYPE_REGULAR:
	case FILE_TYPE_BLOCK_DEVICE:
		return WAIT_DISK;
	default:
		return WAIT_OTHER;
	}
}
