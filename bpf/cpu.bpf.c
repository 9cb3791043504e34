/*
 * CPU samples. Hooks a timer on every CPU, and keeps only counts. When the timer interrupts a
 * target, it sends EVENT_SAMPLE with the kernel, interpreter and user stacks.
 */
#include "stack.h"

#include "python_task.h"

__u64 period_ns;

static __always_inline bool take_stacks(void *context, struct scratch *scratch,
					struct task_struct *task)
{
	struct stack_event *event = stack_event_of(scratch);
	long kernel_bytes = bpf_get_stack(context, event->data, STACK_KERNEL_FRAMES * 8, 0);
	const struct registers *regs = user_registers(task);
	char before[BREAKPOINT_BYTES] = {};

	if (kernel_bytes > 0) {
		event->kernel_depth = (__u64)kernel_bytes / 8;
		scratch->used_bytes = kernel_bytes;
	}
	if (!has_user_stack(task))
		return true;
	stack_load_registers(&event->resume, regs);
	if (kernel_bytes <= 0) {
		event->sample.pc = regs->pc;
		__builtin_memcpy(event->sample.regs, event->resume.regs,
				 sizeof(event->sample.regs));
	}
	/* The thread is in a fault or a trap, which may be a probe's. */
	if (kernel_bytes > 0 && syscall_number(regs) < 0)
		bpf_probe_read_user(before, sizeof(before), (void *)(regs->pc - sizeof(before)));
	event->after_trap = !__builtin_memcmp(before, BREAKPOINT, sizeof(before));
	if (!stack_add_user(scratch, task, RING_FOR_SAMPLES))
		return false;
	python_name_task(&event->sample.task, event->head.target.space);
	return true;
}

SEC("perf_event")
int on_timer(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = { .type = EVENT_SAMPLE };
	const struct thread_notes *notes;
	struct scratch *scratch;

	if (!active || !event_identify(&head, task))
		return 0;
	head.time_ns = bpf_ktime_get_ns();
	tally_add(events, 1);
	scratch = scratch_claim();
	if (!scratch) {
		atomic_add(&lost_events, 1);
		return 0;
	}
	stack_begin(scratch, &head);
	stack_event_of(scratch)->sample.weight_ns = period_ns;
	notes = bpf_task_storage_get(&shared_notes, task, NULL, 0);
	stack_event_of(scratch)->sample.delay_ns = notes ? notes->delay_ns : 0;
	stack_event_of(scratch)->sample.pc = 0;
	stack_event_of(scratch)->sample.task.size_bytes = 0;
	if (!take_stacks(context, scratch, task) || !stack_send(scratch, RING_FOR_SAMPLES))
		atomic_add(&lost_events, 1);
	scratch_release(scratch);
	tally_add(cost_ns, bpf_ktime_get_ns() - head.time_ns);
	return 0;
}
