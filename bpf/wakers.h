/*
 * Who ended a wait. Reports follow these edges from thread to thread, so one is noted only where it
 * can be proved: the task that an interrupt happens to find running has woken nobody.
 */
#pragma once

#include "shared.h"

#include "sched_maps.h"

/*
 * Whether the current task is the waker, and has not just been interrupted by it. An interrupt runs
 * on a stack of its own, unless it came from user mode. So the task must be in a system call or on
 * its way out, and the program's context, which lies on its caller's stack, must be on the task's.
 */
static __always_inline bool is_acting_for_itself(struct task_struct *task, const void *context)
{
	const struct registers *regs = user_registers(task);
	const void *pointers[] = { context, regs };
	__u64 addresses[2];

	/* The verifier forbids comparing pointers, so they are copied into numbers. */
	bpf_probe_read_kernel(addresses, sizeof(addresses), pointers);
	return (syscall_number(regs) >= 0 || task->flags & PF_EXITING) &&
	       addresses[0] > (__u64)task->stack && addresses[0] < addresses[1];
}

static __always_inline struct sock *socket_of(struct file *file)
{
	struct socket *socket = BPF_CORE_READ(file, private_data);

	return BPF_CORE_READ(file, f_inode, i_mode) >> FILE_TYPE_SHIFT == FILE_TYPE_SOCKET
		       ? BPF_CORE_READ(socket, sk)
		       : NULL;
}

/* A file that has become ready goes to the end of a list, just before the waiter is woken. */
static __always_inline struct file *latest_ready_file(struct file *epoll)
{
	char *poll = BPF_CORE_READ(epoll, private_data);
	struct list_head *ready, *last;
	struct epitem *item;

	if (!bpf_core_field_exists(struct epitem, ffd.file))
		return NULL;
	ready = (void *)(poll + bpf_core_field_offset(struct eventpoll, rdllist));
	last = BPF_CORE_READ(ready, prev);
	item = (void *)((char *)last - bpf_core_field_offset(struct epitem, rdllink));
	return last == ready ? NULL : BPF_CORE_READ(item, ffd.file);
}

/* The socket that a thread is being woken for, or NULL. */
static __noinline struct sock *awaited_socket(const struct thread_clock *clock,
					      struct task_struct *task)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file;

	if (clock->awaited.fd >= BPF_CORE_READ(table, max_fds))
		return NULL;
	file = (void *)read_kernel_word(BPF_CORE_READ(table, fd) + clock->awaited.fd);
	return socket_of(clock->awaited.is_epoll ? latest_ready_file(file) : file);
}

static __always_inline bool is_internet(struct sock *sock)
{
	__u32 family = BPF_CORE_READ(sock, __sk_common.skc_family);

	return family == FAMILY_IPV4 || family == FAMILY_IPV6;
}

/* An accepted socket inherits from the listening one: over TCP its backlog, and else its name. */
static __noinline enum wait_party party_of(struct sock *sock)
{
	struct unix_sock *local = (void *)sock;

	if (is_internet(sock))
		return !BPF_CORE_READ(sock, __sk_common.skc_dport) ||
				       BPF_CORE_READ(sock, sk_max_ack_backlog)
			       ? PARTY_CLIENT
			       : PARTY_SERVER;
	return BPF_CORE_READ(sock, __sk_common.skc_family) == FAMILY_UNIX &&
			       bpf_core_field_exists(local->addr) && BPF_CORE_READ(local, addr)
		       ? PARTY_CLIENT
		       : PARTY_UNKNOWN;
}

/*
 * A packet for this host is delivered in a soft interrupt, within the sender's system call. That
 * the call is on the other end of the same connection shows that it is the sender.
 */
static __noinline bool is_sending_to(struct task_struct *task, struct sock *receiver)
{
	const struct registers *regs = user_registers(task);
	struct sock *sender = socket_of(file_of(task, syscall_argument(regs, 0)));

	return syscall_number(regs) >= 0 && is_internet(sender) && is_internet(receiver) &&
	       BPF_CORE_READ(sender, __sk_common.skc_num) ==
		       __builtin_bswap16(BPF_CORE_READ(receiver, __sk_common.skc_dport)) &&
	       BPF_CORE_READ(receiver, __sk_common.skc_num) ==
		       __builtin_bswap16(BPF_CORE_READ(sender, __sk_common.skc_dport));
}
