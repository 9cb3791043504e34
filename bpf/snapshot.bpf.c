/*
 * Iterators, which run only as they are read, and touch no thread. They skip every process that is
 * not in `wanted`. One lists threads with their saved registers, and the other servers' sockets.
 */
#pragma clang diagnostic ignored "-Wunused-function" /* it needs little of these headers */
#include "stack.h"
#include "task_iterator.h"
#include "wakers.h"

#include "thread_snapshot.h"

HASH_MAP(wanted, __u32, bool, MAX_TARGETS);

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread_snapshot thread = {};

	if (!task || task->flags & PF_EXITING)
		return 0;
	thread.id.pid = task_pid(task);
	if (!bpf_map_lookup_elem(&wanted, &thread.id.pid))
		return 0;
	thread.id.tid = task_tid(task);
	thread.switches = task->nvcsw + task->nivcsw;
	thread.runtime_ns = task->se.sum_exec_runtime;
	thread.state = state_of(task);
	thread.has_user_stack = has_user_stack(task);
	thread.is_in_disk_wait = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait) &&
				 task->__state & TASK_UNINTERRUPTIBLE;
	bpf_probe_read_kernel(&thread.regs, sizeof(thread.regs), user_registers(task));
	thread.thread_pointer = thread_pointer(task);
	thread.stack_top = stack_top(task, thread.regs.sp);
	bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
	return 0;
}

SEC("iter/task_file")
int list_served_sockets(struct bpf_iter__task_file *context)
{
	struct task_struct *task = context->task;
	struct served_socket served = { .fd = context->fd };
	struct file *file = context->file;
	struct sock *socket;

	if (!task || !file)
		return 0;
	served.pid = task_pid(task);
	socket = bpf_map_lookup_elem(&wanted, &served.pid) ? socket_of(file) : NULL;
	if (socket && party_of(socket) == PARTY_CLIENT)
		bpf_seq_write(context->meta->seq, &served, sizeof(served));
	return 0;
}
