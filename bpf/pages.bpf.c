/*
 * Resident pages, by who first touched them. A sampled page fault stands for all that resident
 * memory has risen by since the last, which takes in huge pages and the pages mapped around a
 * fault.
 */
#include "resident.h"
#include "stack.h"

#define MEAN_FAULTS 64
#define MAX_PAGES 256
/* A process has this much of its quota at once, and then its samples are spaced out. */
#define BURST_NS 5000000000
#define NS_PER_WIDENING 100000000

#define MAP_FIXED 0x10
#define MAP_LOCKED_OR_POPULATED 0xa000
/* A bit for each advice: DONTNEED, REMOVE, PAGEOUT and DONTNEED_LOCKED; and the two POPULATEs. */
#define ADVICE_THAT_DROPS (1 << 4 | 1 << 9 | 1 << 21 | 1 << 24)
#define ADVICE_THAT_FILLS (1 << 22 | 1 << 23)

struct gauge {
	__u64 resident_pages; /* when last read */
	__u64 risen_pages;    /* since the last sample, like faults */
	__u64 faults;
	__u64 due_faults;
	__u64 due_pages;
	__u64 quota_ns;
	__u64 brk;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_ARMED_PROCESSES);
	__type(key, __u32); /* an address space */
	__type(value, struct gauge);
} gauges SEC(".maps");

const volatile __u64 sample_quota_ns = 0;

__u64 faults;
__u64 lost_releases;

static __always_inline struct gauge *read_gauge(const struct event *head, struct task_struct *task)
{
	struct gauge *gauge = bpf_map_lookup_elem(&gauges, &head->target.space);
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	__u64 pages = resident_pages(mm), before;

	if (!gauge) {
		struct gauge fresh = { pages, .due_faults = MEAN_FAULTS, .due_pages = MAX_PAGES,
				       .brk = BPF_CORE_READ(mm, brk) };

		bpf_map_update_elem(&gauges, &head->target.space, &fresh, BPF_NOEXIST);
		return bpf_map_lookup_elem(&gauges, &head->target.space);
	}
	before = __sync_lock_test_and_set(&gauge->resident_pages, pages);
	if (pages > before)
		atomic_add(&gauge->risen_pages, pages - before);
	return gauge;
}

/* The gaps are random, so that they cannot keep step with a loop. */
static __always_inline void schedule_next(struct gauge *gauge, __u64 time_ns)
{
	__u64 ahead_ns =
		(gauge->quota_ns > time_ns ? gauge->quota_ns - time_ns : 0) + sample_quota_ns;
	__u64 width = 1 + (ahead_ns > BURST_NS ? ahead_ns - BURST_NS : 0) / NS_PER_WIDENING;

	gauge->quota_ns = time_ns + ahead_ns;
	gauge->due_faults = width * (MEAN_FAULTS / 2 + bpf_get_prandom_u32() % MEAN_FAULTS);
	gauge->due_pages = width * MAX_PAGES;
}

struct touch {
	__u64 start;
	__u64 size_bytes;
	__u64 wait_ns; /* for the disk, which the scheduler's source has no stack for */
};

static __always_inline void send_touch(struct event *head, struct task_struct *task,
				       struct gauge *gauge, struct touch touch)
{
	__u64 pages = __sync_lock_test_and_set(&gauge->risen_pages, 0);
	struct scratch *scratch = pages || touch.wait_ns ? scratch_claim() : NULL;
	struct stack_event *event;

	if (!scratch) {
		atomic_add(&lost_events, pages > 0);
		return;
	}
	head->time_ns = bpf_ktime_get_ns();
	head->type = EVENT_TOUCH;
	stack_begin(scratch, head);
	event = stack_event_of(scratch);
	event->touch.start = touch.start;
	event->touch.end = touch.start + touch.size_bytes;
	event->touch.wait_ns = touch.wait_ns;
	event->touch.pages = pages;
	event->touch.faults = pages ? __sync_lock_test_and_set(&gauge->faults, 0) : 0;
	schedule_next(gauge, head->time_ns);
	stack_load_registers(&event->resume, user_registers(task));
	if (!stack_add_user(scratch, task, RING_FOR_SAMPLES) ||
	    !stack_send(scratch, RING_FOR_SAMPLES))
		atomic_add(&lost_events, 1);
	scratch_release(scratch);
	atomic_add(&cost_ns, bpf_ktime_get_ns() - head->time_ns);
}

/* perf counts a fault once it has been handled. */
SEC("perf_event")
int on_fault(struct perf_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = {};
	struct thread_notes *notes;
	struct gauge *gauge;
	__u64 wait_ns = 0;

	if (!active || !event_identify(&head, task) || !has_user_stack(task))
		return 0;
	gauge = read_gauge(&head, task);
	notes = thread_notes(task);
	atomic_add(&faults, 1);
	if (notes) {
		wait_ns = notes->fault_ns - notes->placed_fault_ns;
		notes->placed_fault_ns += wait_ns;
	}
	if (gauge && (++gauge->faults >= gauge->due_faults ||
		      gauge->risen_pages >= gauge->due_pages || wait_ns))
		send_touch(&head, task, gauge,
			   (struct touch){ context->address & -(__u64)host.page_bytes,
					   host.page_bytes, wait_ns });
	return 0;
}

static __noinline void send_release(struct event *head, __u64 start, __u64 end, __u64 moved_to,
				    bool stays_mapped)
{
	struct release_event event = { *head, start, page_round_up(end), moved_to, stays_mapped };

	event.is_munmap = syscall_number(user_registers(bpf_get_current_task_btf())) == __NR_munmap;
	event.head.type = EVENT_RELEASE;
	event.head.time_ns = bpf_ktime_get_ns();
	if (start < event.end && !ring_send(&event.head, sizeof(event), RING_FOR_TOTALS))
		atomic_add(&lost_releases, 1);
}

/* Returns whether the call has filled its range with pages. */
static __always_inline bool note_release(struct event *head, struct gauge *gauge,
					 const struct registers *regs, __u64 result)
{
	__u64 start = syscall_argument_at_exit(regs, 0);
	__u64 end = start + syscall_argument_at_exit(regs, 1);
	__u64 third =
		syscall_argument_at_exit(regs, 2); /* mremap's new size, or madvise's advice */
	__u64 advice = 1ULL << (third & 63);

	switch (syscall_number(regs)) {
	case __NR_mmap:
		if (syscall_argument_at_exit(regs, 3) & MAP_FIXED)
			send_release(head, start, end, 0, false);
		return syscall_argument_at_exit(regs, 3) & MAP_LOCKED_OR_POPULATED;
	case __NR_munmap:
		send_release(head, start, end, 0, false);
		return false;
	case __NR_brk:
		send_release(head, page_round_up(result), gauge->brk, 0, false);
		gauge->brk = result;
		return false;
	case __NR_mremap:
		send_release(head, page_round_up(start + third), end, 0, false);
		if (result != start)
			send_release(head, start, third < end - start ? start + third : end, result,
				     false);
		return false;
	case __NR_madvise:
		if (advice & ADVICE_THAT_DROPS)
			send_release(head, start, end, 0, true);
		return advice & ADVICE_THAT_FILLS;
	default:
		return true;
	}
}

static __always_inline bool changes_pages(__u64 number)
{
	return number == __NR_mmap || number == __NR_munmap || number == __NR_brk ||
	       number == __NR_mremap || number == __NR_madvise || number == __NR_mlock ||
	       number == __NR_mlock2;
}

/* Every system call of the host passes here, so the number is tested before anything else. */
SEC("raw_tp/sys_exit")
int on_system_call(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct registers *regs = user_registers(task);
	__u64 number = syscall_number(regs);
	__u64 result = context->args[1];
	struct event head = {};
	struct gauge *gauge;

	if (!changes_pages(number) || !active || result >= (__u64)-MAX_ERRNO ||
	    !event_identify(&head, task))
		return 0;
	gauge = read_gauge(&head, task);
	if (gauge && registers_are_native(regs) && note_release(&head, gauge, regs, result))
		send_touch(&head, task, gauge,
			   (struct touch){ number == __NR_mmap ? result
							       : syscall_argument_at_exit(regs, 0),
					   syscall_argument_at_exit(regs, 1) });
	return 0;
}
