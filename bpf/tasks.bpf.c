/*
 * The set of targets. Hooks forks, execs, exits, moves between cgroups, mmap and dlopen. Keeps
 * shared_targets, by which every other program filters, and the calls of dlopen in progress. Sends
 * EVENT_FORK, EVENT_EXEC, EVENT_EXIT, EVENT_MAIN_THREAD_EXIT and EVENT_DATA_MAPPING.
 */
#include "hold.h"
#include "resident.h"
#include "scratch.h"
#include "site.h"

#define MAX_CGROUP_DEPTH 32
#define PROT_WRITE 0x2
#define MAP_PRIVATE 0x2
#define MAP_TYPE 0xf
#define MAP_ANONYMOUS 0x20
#define MAP_DENYWRITE 0x800

const volatile bool follows_all = false;
const volatile __u64 followed_cgroup = 0;

LRU_MAP(loadings, __u32, struct loading, MAX_ARMED_PROCESSES); /* by address space */

__u32 next_id = FIRST_KERNEL_ID;
__u64 unfollowed_processes;

static __always_inline void send(struct event *event, enum event_type type, __u64 size_bytes)
{
	event->type = type;
	event->time_ns = bpf_ktime_get_ns();
	ring_send_or_count(event, size_bytes, RING_FOR_TASKS);
}

static __always_inline void follow(struct fork_event *event, struct task_struct *task)
{
	struct event *head = &event->head;
	const struct python_layout *python =
		bpf_map_lookup_elem(&shared_pythons, &head->target.space);

	head->pid = head->tid = task_pid(task);
	head->target.process = head->target.space = __sync_fetch_and_add(&next_id, 1);
	if (!head->pid)
		return;
	if (python)
		bpf_map_update_elem(&shared_pythons, &head->target.space, python, BPF_ANY);
	if (bpf_map_update_elem(&shared_targets, &head->pid, &head->target, BPF_ANY))
		atomic_add(&unfollowed_processes, 1);
	else
		send(head, EVENT_FORK, sizeof(*event));
}

static __noinline bool is_in_followed_cgroup(struct task_struct *task)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

	for (int i = 0; i < MAX_CGROUP_DEPTH && cgroup; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == followed_cgroup)
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	struct fork_event event = {};

	if (child->tgid == parent->tgid)
		return 0;
	if (event_identify(&event.head, parent))
		event.parent_pid = event.head.pid;
	else if (task_pid(parent) == host.recorder_pid ||
		 !(follows_all || (followed_cgroup && is_in_followed_cgroup(child))))
		return 0;
	event.shares_memory = BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm);
	event.anonymous_pages = anonymous_pages(BPF_CORE_READ(child, mm));
	follow(&event, child);
	return 0;
}

/* As when `docker exec` moves a new process into a container. */
SEC("tp_btf/cgroup_attach_task")
int on_cgroup_attach(__u64 *args)
{
	struct task_struct *task = (void *)args[2];
	struct fork_event event = {};

	if (!(task->flags & PF_EXITING) && task_pid(task) != host.recorder_pid &&
	    !event_identify(&event.head, task) && is_in_followed_cgroup(task))
		follow(&event, task);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct event head = {};
	struct hold_wait hold = {};
	struct exec_event *event;
	struct scratch *scratch;
	__u64 size_bytes;
	bool needs_hold;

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
	event->cgroup_id = bpf_get_current_cgroup_id();
	event->is_from_other_thread = (int)args[1] != task->pid;
	bpf_get_current_comm(event->name, sizeof(event->name));
	size_bytes = task->mm->arg_end - task->mm->arg_start;
	if (size_bytes > COMMAND_BYTES)
		size_bytes = COMMAND_BYTES;
	bpf_probe_read_user(event->command, size_bytes, (void *)task->mm->arg_start);
	needs_hold = probed_range_of(&head, 0);
	if (needs_hold)
		hold_ask(&hold, &head, HOLD_FOR_EXEC);
	barrier_var(size_bytes);
	if (size_bytes <= COMMAND_BYTES)
		send(&event->head, EVENT_EXEC, sizeof(*event) + size_bytes);
	scratch_release(scratch);
	hold_await(&hold);
	if (needs_hold)
		hold_remember_if_missed(&head);
	return 0;
}

/*
 * The kernel puts a file's breakpoints into every private, read-only mapping of it, so a program
 * that maps a probed library to hash, copy or translate it would read them. This tracepoint is
 * passed by each mmap that leaves the address to the kernel. Only the loader gives MAP_DENYWRITE.
 */
SEC("tp_btf/vm_unmapped_area")
int on_mmap(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct registers *regs = user_registers(task);
	struct data_mapping_event event = {};
	const struct probed_range *range;
	struct hold_wait hold = {};
	struct file *file;

	if (syscall_number(regs) != __NR_mmap)
		return 0;
	hold_retry_if_missed(task);
	if (syscall_argument(regs, 2) & PROT_WRITE ||
	    (syscall_argument(regs, 3) & (MAP_TYPE | MAP_ANONYMOUS | MAP_DENYWRITE)) !=
		    MAP_PRIVATE ||
	    !event_identify(&event.head, task))
		return 0;
	file = file_of(task, syscall_argument(regs, 4));
	event.inode = BPF_CORE_READ(file, f_inode, i_ino);
	range = event.inode ? probed_range_of(&event.head, event.inode) : NULL;
	if (!range || syscall_argument(regs, 5) > range->last ||
	    page_round_up(syscall_argument(regs, 5) + syscall_argument(regs, 1)) <= range->first)
		return 0;
	hold_ask(&hold, &event.head, HOLD_FOR_DATA_MAPPING);
	send(&event.head, EVENT_DATA_MAPPING, sizeof(event));
	hold_await(&hold);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_main_thread_exit(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = {};

	if (task->pid == task->tgid && task->signal->live.counter &&
	    syscall_number(user_registers(task)) == __NR_exit && event_identify(&head, task))
		send(&head, EVENT_MAIN_THREAD_EXIT, sizeof(head));
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct exit_event event = {};

	/* Several exiting threads can see a count of 0. The one that removes the target reports. */
	if (task->signal->live.counter || !event_identify(&event.head, task) ||
	    bpf_map_delete_elem(&shared_targets, &event.head.pid))
		return 0;
	event.peak_rss_pages = task->signal->maxrss;
	event.is_oom_kill = task->signal->oom_mm != NULL;
	send(&event.head, EVENT_EXIT, sizeof(event));
	return 0;
}

SEC("uprobe")
int on_dlopen(struct registers *regs)
{
	union marker_cookie cookie = { .bits = 0 };
	bool is_ours = site_cookie(regs, &cookie.bits);
	const struct site_layout *site = site_layout(cookie.layout);
	struct loading *loading, none = {};
	struct event head = {};

	if (!is_ours || !site || !event_identify(&head, bpf_get_current_task_btf()))
		return 0;
	bpf_map_update_elem(&loadings, &head.target.space, &none, BPF_NOEXIST);
	loading = bpf_map_lookup_elem(&loadings, &head.target.space);
	if (loading && site->roles & SITE_ENTRY && __sync_fetch_and_add(&loading->depth, 1) == 0)
		loading->began_ns = bpf_ktime_get_ns();
	if (loading && site_exits(site, regs) && loading->depth > 0)
		__sync_fetch_and_add(&loading->depth, -1);
	return 0;
}
