/*
 * What every source's object includes: the target filter, the ring and shared maps. The recorder
 * creates these maps with the first object and hands them to the others by name.
 */
#pragma once

#include "events.h"
#include "maps.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1); /* the recorder sizes it by the mode */
} shared_ring SEC(".maps");

HASH_MAP(shared_targets, __u32, struct target, MAX_TARGETS);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); /* the recorder sizes it by the number of CPUs */
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} shared_scratch SEC(".maps");

LRU_MAP(shared_rules, struct rule_key, struct shared_rule, 1);
ARRAY_MAP(shared_generation, __u32, 1);
HASH_MAP(shared_pythons, __u32, struct python_layout, MAX_ARMED_PROCESSES); /* by address space */
/* The Python code objects that the recorder has been told of. */
LRU_MAP(shared_codes, __u64, bool, 32768);
ARRAY_MAP(shared_layouts, struct site_layout, MAX_SITE_LAYOUTS);
/* When a group of CUDA's probes was last resumed, or ~0 while it is paused. */
GROWING_MAP(shared_resumed, struct probe_group, __u64, MAX_ARMED_PROCESSES);

GROWING_MAP(shared_large_spans, __u32, struct large_span, MAX_ARMED_PROCESSES); /* by process */

struct call_frame {
	__u64 id; /* see arch/tracing.h; 0 outside of a call */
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
	__u64 delay_ns;		   /* lost to probes, which is taken out of operators' durations */
	__u64 python_thread;	   /* its thread state, when last found */
	__u64 fault_ns;		   /* blocked in page faults, so far */
	__u64 attributed_fault_ns; /* the part of fault_ns that has been given a stack */
	__u64 fault_epoch;	   /* of the pages source, when it was last given one */
	struct cuda_note cuda;
};

THREAD_MAP(shared_notes, struct thread_notes);

const volatile struct host_facts host = {};

/* These are not shared: each source's object has its own. */
bool active;
__u64 lost_events;
MAP(tallies, PERCPU_ARRAY, 0, __u32, struct tally, 1);

#define MAX_NAMESPACE_DEPTH 32
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

static __always_inline void atomic_add(__u64 *counter, __u64 amount)
{
	__sync_fetch_and_add(counter, amount);
}

/* The add is atomic, as one program can interrupt another on its CPU. */
#define tally_add(member, amount)                                                    \
	do {                                                                         \
		struct tally *tally_ = bpf_map_lookup_elem(&tallies, &(__u32){ 0 }); \
		if (tally_)                                                          \
			atomic_add(&tally_->member, amount);                         \
	} while (0)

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

/* How long the task has waited for a CPU, in all. */
static __always_inline __u64 run_delay_ns(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay)
		       ? BPF_CORE_READ(task, sched_info.run_delay)
		       : 0;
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

/* The same, for a task from a kprobe's register, which the verifier will not let us dereference. */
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
 * flood of allocations can cost neither the samples nor the news of a fork. Each value is how many
 * eighths of the ring may be full.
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

static __always_inline void ring_send_or_count(struct event *event, __u64 size_bytes,
					       enum ring_share share)
{
	if (!ring_send(event, size_bytes, share))
		atomic_add(&lost_events, 1);
}

/* It tries twice, as making an entry can lose a race with another probe, or for a lock. */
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

static __always_inline __u64 read_kernel_word(const void *address)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), address); /* zeroes it on failure */
	return word;
}

static __always_inline struct file *file_of(struct task_struct *task, __u32 fd)
{
	struct fdtable *table = task->files->fdt;

	return fd < table->max_fds ? (void *)read_kernel_word(table->fd + fd) : NULL;
}

static __always_inline __u64 page_round_up(__u64 address)
{
	return (address + host.page_bytes - 1) & -(__u64)host.page_bytes;
}

/* A call whose exit was missed can still lie above sp, but its return address is soon gone. */
static __always_inline bool is_in_frame(const struct call_frame *frame, __u64 sp)
{
	return sp <= frame->id && frame_return_address(frame->id) == frame->return_address;
}

/* Whether probes have been off since that time, so that a return may have been missed. */
static __always_inline bool was_paused_since(const struct probe_group *group, __u64 time_ns)
{
	const __u64 *resumed_ns = bpf_map_lookup_elem(&shared_resumed, group);

	return resumed_ns && *resumed_ns > time_ns;
}

/* The task must be the current one. */
static __always_inline bool is_in_cuda(struct task_struct *task, const struct cuda_note *note)
{
	return note->frame.id && is_in_frame(&note->frame, user_registers(task)->sp) &&
	       !was_paused_since(&note->group, note->start_ns);
}

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * HASH_MULTIPLIER;
	return hash ^ hash >> 29;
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
