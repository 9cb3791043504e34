/*
 * Resident pages, by the stack that first touched them. Hooks page faults, and the exits of the
 * system calls that map and unmap memory. Keeps each address space's count of resident pages.
 *
 * It sends EVENT_TOUCH for a sample of the faults. Each stands for all that resident memory has
 * risen by since the last sample, which takes in huge pages and the pages mapped around a fault.
 * It sends EVENT_RELEASE for each range that is unmapped, moved or dropped.
 */
#include "resident.h"
#include "stack.h"

#include "hook.h"

#define MEAN_FAULTS 64
#define MAX_PAGES 256
#define HUGE_PAGE_PAGES 512
/* A process may run this far ahead of its quota. Past that, the gaps between its samples widen. */
#define BURST_NS 5000000000
#define NS_PER_WIDENING 100000000

#define MAP_FIXED 0x10
#define MAP_LOCKED_OR_POPULATED 0xa000
/* A bit for each advice: DONTNEED, REMOVE, PAGEOUT and DONTNEED_LOCKED; and the two POPULATEs. */
#define ADVICE_THAT_DROPS (1 << 4 | 1 << 9 | 1 << 21 | 1 << 24)
#define ADVICE_THAT_FILLS (1 << 22 | 1 << 23)

struct fault_sampler {
	__u64 resident_pages; /* when last read */
	__u64 risen_pages;    /* this and faults count from the last sample */
	__u64 faults;
	__u64 due_faults; /* the next sample is taken when either count reaches its due value */
	__u64 due_pages;
	__u64 quota_ns; /* the time until which its samples have spent the quota */
	__u64 brk;
};

LRU_MAP(samplers, __u32, struct fault_sampler, MAX_ARMED_PROCESSES); /* by address space */

const volatile __u64 sample_quota_ns = 0;
const volatile __u64 counts_per_run = 0; /* what on_fault() costs, in the tally's events */

__u64 minor_period; /* as fault_period.h has chosen it */
bool had_huge_page;
__u64 lost_releases;
__u64 epoch; /* counts the rests. What a thread waited for in one is not its next fault's */

static __always_inline struct fault_sampler *update_sampler(const struct event *head,
							    struct task_struct *task, bool is_fault)
{
	struct fault_sampler *sampler = bpf_map_lookup_elem(&samplers, &head->target.space);
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	__u64 before = sampler ? *(volatile __u64 *)&sampler->resident_pages : 0;
	__u64 pages = resident_pages(mm);

	if (!sampler) {
		struct fault_sampler fresh = { .resident_pages = pages,
					       .due_faults = MEAN_FAULTS,
					       .due_pages = MAX_PAGES,
					       .brk = BPF_CORE_READ(mm, brk) };

		bpf_map_update_elem(&samplers, &head->target.space, &fresh, BPF_NOEXIST);
		return bpf_map_lookup_elem(&samplers, &head->target.space);
	}
	/* Another thread may have stored a newer count. Putting ours back would count a rise twice.
	 */
	if (pages == before ||
	    __sync_val_compare_and_swap(&sampler->resident_pages, before, pages) != before)
		return sampler;
	if (pages > before)
		atomic_add(&sampler->risen_pages, pages - before);
	if (is_fault && pages >= before + HUGE_PAGE_PAGES)
		had_huge_page = true;
	return sampler;
}

/* The gaps are random, so that they cannot keep step with a loop. */
static __always_inline void schedule_next(struct fault_sampler *sampler, __u64 time_ns)
{
	__u64 ahead_ns =
		(sampler->quota_ns > time_ns ? sampler->quota_ns - time_ns : 0) + sample_quota_ns;
	__u64 width = 1 + (ahead_ns > BURST_NS ? ahead_ns - BURST_NS : 0) / NS_PER_WIDENING;

	sampler->quota_ns = time_ns + ahead_ns;
	sampler->due_faults = width * (MEAN_FAULTS / 2 + bpf_get_prandom_u32() % MEAN_FAULTS);
	sampler->due_pages = width * MAX_PAGES;
}

struct touch {
	__u64 start;
	__u64 size_bytes;
	__u64 wait_ns; /* blocked on the disk, which gets its stack here and not in waits.h */
};

static __always_inline void send_touch(struct event *head, struct task_struct *task,
				       struct fault_sampler *sampler, struct touch touch)
{
	__u64 pages = __sync_lock_test_and_set(&sampler->risen_pages, 0);
	/* A fork's fault that adds no page may have copied one. */
	bool counts_faults = pages || (!touch.wait_ns && sampler->faults >= sampler->due_faults &&
				       task->group_leader->flags & PF_FORKNOEXEC);
	struct scratch *scratch = counts_faults || touch.wait_ns ? scratch_claim() : NULL;
	struct stack_event *event;

	if (!scratch) {
		if (pages)
			atomic_add(&lost_events, 1);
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
	event->touch.faults = counts_faults ? __sync_lock_test_and_set(&sampler->faults, 0) : 0;
	schedule_next(sampler, head->time_ns);
	stack_load_registers(&event->resume, user_registers(task));
	if (!stack_finish(scratch, task, RING_FOR_SAMPLES, RING_FOR_SAMPLES))
		atomic_add(&lost_events, 1);
	tally_add(cost_ns, bpf_ktime_get_ns() - head->time_ns);
}

/* perf counts a fault once it has been handled. */
SEC("perf_event")
int on_fault(struct perf_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = {};
	struct thread_notes *notes;
	struct fault_sampler *sampler;
	/* A major fault's period is 1. Once a minor one's is 1 again, perf still gives the old one.
	 */
	__u64 faults = context->period > 1 ? minor_period : 1;
	__u64 wait_ns = 0;

	if (!active || !event_identify(&head, task) || !has_user_stack(task))
		return 0;
	sampler = update_sampler(&head, task, true);
	notes = thread_notes(task);
	tally_add(events, faults + counts_per_run);
	if (notes) {
		wait_ns = notes->fault_ns - notes->attributed_fault_ns;
		notes->attributed_fault_ns += wait_ns;
		wait_ns = notes->fault_epoch == epoch ? wait_ns : 0;
		notes->fault_epoch = epoch;
	}
	if (sampler &&
	    (__sync_fetch_and_add(&sampler->faults, faults) + faults >= sampler->due_faults ||
	     sampler->risen_pages >= sampler->due_pages || wait_ns))
		send_touch(&head, task, sampler,
			   (struct touch){ context->address & -(__u64)host.page_bytes,
					   host.page_bytes, wait_ns });
	return 0;
}

static __noinline void send_release(struct event *head, __u64 start, __u64 end, __u64 moved_to,
				    bool stays_mapped)
{
	struct release_event event = { .head = *head,
				       .start = start,
				       .end = page_round_up(end),
				       .moved_to = moved_to,
				       .stays_mapped = stays_mapped };

	event.is_munmap = syscall_number(user_registers(bpf_get_current_task_btf())) == __NR_munmap;
	event.head.type = EVENT_RELEASE;
	event.head.time_ns = bpf_ktime_get_ns();
	if (start < event.end && !ring_send(&event.head, sizeof(event), RING_FOR_TOTALS))
		atomic_add(&lost_releases, 1);
}

/* Returns whether the call has filled its range with pages. */
static __always_inline bool note_release(struct event *head, struct fault_sampler *sampler,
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
		send_release(head, page_round_up(result), sampler->brk, 0, false);
		sampler->brk = result;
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
	default: /* mlock */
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
HOOK("raw_tp/sys_exit", on_system_call, struct bpf_raw_tracepoint_args *, context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct registers *regs = user_registers(task);
	__u64 number = syscall_number(regs);
	__u64 result = context->args[1];
	struct event head = {};
	struct fault_sampler *sampler;

	if (!changes_pages(number) || !active || result >= (__u64)-MAX_ERRNO ||
	    !event_identify(&head, task))
		return 0;
	sampler = update_sampler(&head, task, false);
	if (sampler && registers_are_native(regs) && note_release(&head, sampler, regs, result))
		send_touch(&head, task, sampler,
			   (struct touch){ number == __NR_mmap ? result
							       : syscall_argument_at_exit(regs, 0),
					   syscall_argument_at_exit(regs, 1) });
	return 0;
}
