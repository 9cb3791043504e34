/*
 * What every source's object includes: the target filter, the ring and shared maps. The recorder
 * creates these maps with the first object and hands them to the others by name.
 */
#pragma once

#include "events.h"
#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1); /* the recorder sizes it by the mode */
} shared_ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_TARGETS);
	__type(key, __u32);
	__type(value, struct target);
} shared_targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* the recorder sizes it by the number of CPUs */
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} shared_scratch SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1); /* the recorder sizes it by the targets */
	__type(key, struct rule_key);
	__type(value, struct shared_rule);
} shared_rules SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} shared_generation SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_ARMED_PROCESSES);
	__type(key, __u32); /* an address space */
	__type(value, struct python_layout);
} shared_pythons SEC(".maps");

/* The Python code objects that the recorder has been told of. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, __u64);
	__type(value, bool);
} shared_codes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_SITE_LAYOUTS);
	__type(key, __u32);
	__type(value, struct site_layout);
} shared_layouts SEC(".maps");

/* Since when a group of CUDA's probes has been on, if it has ever been off. While it is off, ~0. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_ARMED_PROCESSES);
	__type(key, struct probe_group);
	__type(value, __u64);
} shared_resumed SEC(".maps");

/* Where a call has its return address. */
struct call_frame {
	__u64 sp; /* 0 outside of a call */
	__u64 return_address;
};

/* A thread's latest call of CUDA's runtime or driver, for the sources that see what it does. */
struct cuda_note {
	struct call_frame frame;
	struct probe_group group;
	__u64 start_ns;
	bool waits;
	bool allocates;
};

struct thread_notes {
	__u64 delay_ns;	       /* lost to probes, which is taken out of operators' durations */
	__u64 python_thread;   /* its thread state, when last found */
	__u64 fault_ns;	       /* blocked in page faults, so far */
	__u64 placed_fault_ns; /* of that, what has been given a stack */
	struct cuda_note cuda;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread_notes);
} shared_notes SEC(".maps");

const volatile struct host_facts host = {};

/* Each object has its own. */
bool active;
__u64 lost_events;
__u64 cost_ns;

#define MAX_NAMESPACE_DEPTH 32
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

static __noinline __u32 id_in_namespace(struct pid *pid)
{
	__u32 level = BPF_CORE_READ(pid, level);
	char *numbers = (char *)pid + bpf_core_field_offset(struct pid, numbers);

	for (__u32 i = 1; i <= MAX_NAMESPACE_DEPTH && i <= level; i++) {
		struct upid *upid = (void *)(numbers + (__u64)i * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(upid, ns, ns.inum) == host.pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

/* A task's ids as the recorder sees them, or 0 if it cannot. */
static __always_inline __u32 task_pid(struct task_struct *task)
{
	return host.pid_namespace ? id_in_namespace(task->group_leader->thread_pid) : task->tgid;
}

static __always_inline __u32 task_tid(struct task_struct *task)
{
	return host.pid_namespace ? id_in_namespace(task->thread_pid) : task->pid;
}

/* The target filter. Fills in whose event this is, or returns false for a bystander. */
static __always_inline bool event_identify(struct event *event, struct task_struct *task)
{
	__u32 pid = task_pid(task);
	struct target *target = bpf_map_lookup_elem(&shared_targets, &pid);

	if (!target)
		return false;
	event->pid = pid;
	event->tid = task_tid(task);
	event->target = *target;
	return true;
}

/* The same, for a task that a kprobe has found in a register, which the verifier cannot vouch for.
 */
static __always_inline bool event_identify_probed(struct event *event, struct task_struct *task)
{
	__u32 pid = host.pid_namespace
			    ? id_in_namespace(BPF_CORE_READ(task, group_leader, thread_pid))
			    : BPF_CORE_READ(task, tgid);
	struct target *target = bpf_map_lookup_elem(&shared_targets, &pid);

	if (!target)
		return false;
	event->pid = pid;
	event->tid = host.pid_namespace ? id_in_namespace(BPF_CORE_READ(task, thread_pid))
					: BPF_CORE_READ(task, pid);
	event->target = *target;
	return true;
}

/*
 * All sources share one ring. As it fills, the events that matter least stop first, so that a
 * flood of allocations can cost neither the samples nor the news of a fork. These are eighths.
 */
enum ring_share {
	RING_FOR_COPIES = 2, /* allocations whose stacks the kernel cannot unwind */
	RING_FOR_DETAIL = 5,
	RING_FOR_SAMPLES = 6,
	RING_FOR_TOTALS = 7, /* frees, long calls and the like: one lost skews a total */
	RING_FOR_TASKS = 8,
};

static __always_inline bool ring_has_room(enum ring_share share)
{
	return bpf_ringbuf_query(&shared_ring, BPF_RB_AVAIL_DATA) < host.ring_bytes / 8 * share;
}

static __always_inline bool ring_put(struct event *event, __u64 size_bytes, enum ring_share share,
				     bool is_urgent)
{
	const __u64 wake_bytes = 1 << 20;
	__u64 fill = bpf_ringbuf_query(&shared_ring, BPF_RB_AVAIL_DATA);
	/* A wake-up costs an interrupt, so ask for one only as the fill passes a mark. */
	bool wake = is_urgent || fill / wake_bytes != (fill + size_bytes + 8) / wake_bytes;

	event->size_bytes = size_bytes;
	return fill < host.ring_bytes / 8 * share &&
	       !bpf_ringbuf_output(&shared_ring, event, size_bytes,
				   wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline bool ring_send(struct event *event, __u64 size_bytes, enum ring_share share)
{
	return ring_put(event, size_bytes, share, share == RING_FOR_TASKS);
}

/* Making a thread's entry can lose a race with another probe, or for the allocator's lock. */
static __always_inline void *thread_storage(void *map, struct task_struct *task)
{
	void *entry = bpf_task_storage_get(map, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	return entry ?: bpf_task_storage_get(map, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline struct thread_notes *thread_notes(struct task_struct *task)
{
	return thread_storage(&shared_notes, task);
}

static __always_inline const struct registers *user_registers(struct task_struct *task)
{
	return (const struct registers *)bpf_task_pt_regs(task);
}

static __always_inline struct file *file_of(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = task->files->fdt;
	struct file *file = NULL;

	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(void *), table->fd + fd);
	return file;
}

static __always_inline __u64 page_round_up(__u64 address)
{
	return (address + host.page_bytes - 1) & -(__u64)host.page_bytes;
}

/* A call that was left unseen can lie above sp, but its return address is soon overwritten. */
static __always_inline bool is_in_frame(const struct call_frame *frame, __u64 sp)
{
	return sp <= frame->sp && frame_return_address(frame->sp) == frame->return_address;
}

/* Whether probes have been off since that time, so that a return may have been missed. */
static __always_inline bool has_rested_since(const struct probe_group *group, __u64 time_ns)
{
	const __u64 *resumed_ns = bpf_map_lookup_elem(&shared_resumed, group);

	return resumed_ns && *resumed_ns > time_ns;
}

/* The task must be the current one. */
static __always_inline bool is_in_cuda(struct task_struct *task, const struct cuda_note *note)
{
	return note->frame.sp && is_in_frame(&note->frame, user_registers(task)->sp) &&
	       !has_rested_since(&note->group, note->start_ns);
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * HASH_MULTIPLIER;
	return hash ^ hash >> 29;
}

static __always_inline void atomic_add(__u64 *counter, __u64 amount)
{
	__sync_fetch_and_add(counter, amount);
}

/* A retry means that another thread has just raised it, so a few are plenty. */
static __always_inline void atomic_raise(__u64 *maximum, __u64 value)
{
	for (int i = 0; i < 8; i++) {
		__u64 old = *(volatile __u64 *)maximum;

		if (old >= value || __sync_val_compare_and_swap(maximum, old, value) == old)
			return;
	}
}
