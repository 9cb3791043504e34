/* Keeps the set of targets: follows forks, notes each exec, and forgets processes that end. */
#include "shared.h"

__u32 next_id = FIRST_KERNEL_ID;
__u64 unfollowed_processes;

static __always_inline void send(struct event *event, enum event_type type, __u64 size_bytes)
{
	event->type = type;
	event->time_ns = bpf_ktime_get_ns();
	if (!ring_send(event, size_bytes, RING_FOR_TASKS))
		atomic_add(&lost_events, 1);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	struct fork_event event = {};
	struct event *head = &event.head;

	if (child->tgid == parent->tgid || !event_identify(head, parent))
		return 0;
	event.parent_pid = head->pid;
	event.shares_memory = BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm);
	head->pid = head->tid = task_pid(child);
	head->target.process = head->target.space = __sync_fetch_and_add(&next_id, 1);
	if (bpf_map_update_elem(&shared_targets, &head->pid, &head->target, BPF_ANY))
		atomic_add(&unfollowed_processes, 1);
	else
		send(head, EVENT_FORK, sizeof(event));
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct event head = {};
	struct exec_event *event;
	struct scratch *scratch;
	__u64 size_bytes;

	if (!event_identify(&head, task))
		return 0;
	head.target.space = __sync_fetch_and_add(&next_id, 1);
	bpf_map_update_elem(&shared_targets, &head.pid, &head.target, BPF_EXIST);

	scratch = scratch_claim();
	if (!scratch) {
		atomic_add(&lost_events, 1);
		return 0;
	}
	event = (void *)scratch->bytes;
	event->head = head;
	event->peak_rss_pages = task->signal->maxrss;
	bpf_get_current_comm(event->name, sizeof(event->name));
	size_bytes = task->mm->arg_end - task->mm->arg_start;
	if (size_bytes > COMMAND_BYTES)
		size_bytes = COMMAND_BYTES;
	bpf_probe_read_user(event->command, size_bytes, (void *)task->mm->arg_start);
	send(&event->head, EVENT_EXEC, sizeof(*event) + size_bytes);
	scratch_release(scratch);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct exit_event event = {};

	/* Several last threads can see the count at zero; the one that removes the target reports.
	 */
	if (task->signal->live.counter || !event_identify(&event.head, task) ||
	    bpf_map_delete_elem(&shared_targets, &event.head.pid))
		return 0;
	event.peak_rss_pages = task->signal->maxrss;
	send(&event.head, EVENT_EXIT, sizeof(event));
	return 0;
}
