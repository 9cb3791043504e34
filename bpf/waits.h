/*
 * Blocked time by reason and stack. The scheduler's hooks only note a wait, as they hold the run
 * queue's lock. Its stack is taken when the system call returns, and its length is known.
 */
#pragma once

#include "stack.h"
#include "uring.h"

#include "sched_maps.h"

#define PENDING_SLOTS 4096
/* Stacks may run this far ahead of their quota. Past that, ever fewer short waits get one. */
#define STACK_BURST_NS 5000000000
#define NS_PER_DOUBLING 100000000
#define MAX_DOUBLINGS 24
#define FIRST_THRESHOLD_NS 16384ULL

const volatile __u64 stack_quota_ns = 0;

__u64 stacks_paid_until_ns;
__u64 lost_stacks;
/* By a hash of the tid, how many threads have a pending wait. It spares most calls a lookup. */
__u32 pending_threads[PENDING_SLOTS];

static __always_inline __u32 *pending_slot(__u64 slot)
{
	barrier_var(slot);
	return &pending_threads[slot % PENDING_SLOTS];
}

static __always_inline bool is_waiting_in_cuda(struct task_struct *task)
{
	const struct thread_notes *notes =
		task->utask ? bpf_task_storage_get(&shared_notes, task, NULL, 0) : NULL;

	return notes && notes->cuda.waits && is_in_cuda(task, &notes->cuda);
}

static __always_inline enum wait_reason
reason_of_call(struct task_struct *task, const struct registers *regs, struct awaited_file *awaited)
{
	__u32 fd = syscall_argument(regs, 0);
	enum wait_reason reason =
		wait_reason_of_call(syscall_number(regs), fd, syscall_argument(regs, 1));

	if (reason == WAIT_BY_POLLED_FILE &&
	    (task->pid != (int)bpf_get_current_pid_tgid() ||
	     bpf_probe_read_user(&fd, sizeof(fd), (void *)syscall_argument(regs, 0))))
		return WAIT_OTHER;
	if (reason == WAIT_BY_FILE || reason == WAIT_BY_POLLED_FILE)
		reason = reason_of_file(file_of(task, fd));
	*awaited = awaited_file_of(syscall_number(regs), reason, fd);
	return reason;
}

/*
 * Only the current task's memory can be read, so another's poll is `other`. The kernel's flag for
 * I/O wait is also a hint to keep the CPU's clock high, which io_uring and GPU drivers use. A
 * signal can end their waits, and not a disk's.
 */
static __noinline enum wait_reason reason_of_wait(struct task_struct *task,
						  struct awaited_file *awaited)
{
	const struct registers *regs = user_registers(task);
	bool is_iowait = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	bool is_disk = is_iowait && !(task->__state & TASK_INTERRUPTIBLE);
	enum wait_reason reason;

	if (!registers_are_native(regs) || task->flags & (PF_IO_WORKER | PF_KTHREAD))
		return is_disk ? WAIT_DISK : WAIT_OTHER;
	/* A waker on another CPU may have changed the state already, so this test is stricter. */
	if (syscall_number(regs) == __NR_io_uring_enter)
		return is_iowait && task->__state & TASK_UNINTERRUPTIBLE ? WAIT_DISK
									 : reason_of_uring(task);
	reason = reason_of_call(task, regs, awaited);
	if (is_disk && reason != WAIT_GPU)
		return WAIT_DISK;
	return is_waiting_in_cuda(task) ? WAIT_GPU : reason;
}

static __always_inline struct wait_totals *totals_of(struct thread_clock *clock, __u64 reason)
{
	barrier_var(reason);
	return &clock->waits[reason < WAIT_REASONS ? reason : WAIT_OTHER];
}

/* A wait after sys_exit stays pending. This id keeps it from getting the next call's stack. */
static __always_inline __u64 syscall_id(const struct registers *regs)
{
	return syscall_id_of(syscall_number(regs), regs->sp, regs->pc);
}

/* For a task that is about to block, or has. */
static __always_inline void begin_wait(struct thread_clock *clock, struct task_struct *task)
{
	const struct registers *regs = user_registers(task);

	clock->awaited.has_fd = false;
	clock->reason = reason_of_wait(task, &clock->awaited);
	clock->syscall_id =
		syscall_number(regs) < 0 || task->flags & PF_EXITING ? 0 : syscall_id(regs);
	clock->slot = task->pid;
}

/* A fault has no system call to return from, so the programs that hook faults take its wait. */
static __always_inline void end_wait(struct thread_clock *clock, __u64 wait_ns)
{
	struct pending_wait *pending = &clock->pending;
	__u64 call = clock->syscall_id;

	totals_of(clock, clock->reason)->total_ns += wait_ns;
	if (!call) {
		if (clock->reason == WAIT_DISK && clock->slot)
			clock->fault_ns += wait_ns;
		return;
	}
	if (!pending->count)
		__sync_fetch_and_add(pending_slot(clock->slot), 1);
	if (!pending->count || pending->syscall_id != call ||
	    (pending->reason != clock->reason && wait_ns > pending->total_ns))
		*pending = (struct pending_wait){ .syscall_id = call, .reason = clock->reason };
	if (pending->reason == clock->reason) {
		pending->total_ns += wait_ns;
		pending->count++;
	}
}

/* A wait's stack is taken once in this many, and then stands for as many. */
static __always_inline __u64 sampling_period(__u64 wait_ns, __u64 time_ns)
{
	__u64 paid_ns = stacks_paid_until_ns, doublings;

	if (paid_ns <= time_ns + STACK_BURST_NS)
		return 1;
	doublings = (paid_ns - time_ns - STACK_BURST_NS) / NS_PER_DOUBLING;
	if (doublings > MAX_DOUBLINGS)
		doublings = MAX_DOUBLINGS;
	return (FIRST_THRESHOLD_NS << doublings) / wait_ns + 1;
}

static __always_inline bool send_wait(const struct event *head, struct task_struct *task,
				      const struct pending_wait *wait, __u64 period)
{
	struct scratch *scratch = ring_has_room(RING_FOR_DETAIL) ? scratch_claim() : NULL;
	struct stack_event *event;

	if (!scratch)
		return false;
	stack_begin(scratch, head);
	event = stack_event_of(scratch);
	event->wait.total_ns = wait->total_ns;
	event->wait.count = wait->count;
	event->wait.reason = wait->reason;
	event->wait.period = period;
	event->wait.futex = syscall_number(user_registers(task)) == __NR_futex
				    ? syscall_argument_at_exit(user_registers(task), 0)
				    : 0;
	stack_load_registers(&event->resume, user_registers(task));
	return stack_finish(scratch, task, RING_FOR_DETAIL, RING_FOR_DETAIL);
}

static __always_inline void attribute_wait(struct event *head, struct task_struct *task,
					   struct thread_clock *clock)
{
	struct pending_wait wait = clock->pending;
	struct wait_totals *totals;
	__u64 period;

	clock->pending.count = 0;
	__sync_fetch_and_add(pending_slot(task->pid), -1);
	if (wait.syscall_id != syscall_id(user_registers(task)) || !has_user_stack(task))
		return;
	period = sampling_period(wait.total_ns, clock->since_ns);
	if (mix(mix(clock->since_ns, task->pid), 0) % period == 0) {
		head->time_ns = bpf_ktime_get_ns();
		if (stacks_paid_until_ns < head->time_ns)
			stacks_paid_until_ns = head->time_ns;
		atomic_add(&stacks_paid_until_ns, stack_quota_ns);
		if (!send_wait(head, task, &wait, period)) {
			atomic_add(&lost_stacks, 1);
			return;
		}
		tally_add(cost_ns, bpf_ktime_get_ns() - head->time_ns);
	}
	totals = totals_of(clock, wait.reason);
	totals->placed_ns += wait.total_ns;
	totals->placed_count += wait.count;
}
