/*
 * GPU drivers. Hooks the entry and exit of every system call, and the dma_fence tracepoints. Keeps
 * the ioctl that each thread is in, and the fences made there that are not yet signalled. Sends
 * EVENT_IOCTL (after an EVENT_IOCTL_STACK for some), EVENT_DEVICE_CLOSED and EVENT_FENCE.
 */
#include <asm/ioctl.h>

#include "call_stacks.h"
#include "gpu_events.h"
#include "hook.h"

struct gpu_thread {
	struct ioctl_event ioctl; /* in progress, unless its start_ns is 0 */
	__u64 wait_start_ns;
	__u64 last_fence; /* the address and the context of the last fence that the thread made */
	__u64 last_context;
};

THREAD_MAP(threads, struct gpu_thread);

__u64 resumed_ns; /* when the hooks last went off or came on. An older entry's exit may be missed */

static __always_inline bool is_in_ioctl(const struct gpu_thread *thread)
{
	return thread->ioctl.call.start_ns > resumed_ns;
}
LRU_MAP(fences, __u64, struct fence_event, 16384); /* by address */

/* By driver and number, the commands that can allocate, which always get a stack. */
const volatile bool allocates[GPU_DRIVERS][IOCTL_NUMBERS] = {};

static __always_inline bool is_last_reference(struct file *file)
{
	if (bpf_core_field_exists(file->f_count))
		return BPF_CORE_READ(file, f_count.counter) == 1;
	return BPF_CORE_READ((struct file___with_ref *)file, f_ref.refcnt.counter) == 0;
}

/* UVM's commands are plain numbers, which say nothing of their argument's size. */
static __always_inline void read_argument(const struct ioctl_event *event, void *to,
					  __u64 max_bytes, __u64 address)
{
	__u64 size_bytes = event->file.driver == GPU_UVM ? 0 : _IOC_SIZE(event->command);

	barrier_var(size_bytes);
	if (size_bytes > max_bytes)
		size_bytes = max_bytes;
	bpf_probe_read_user(to, size_bytes, (void *)address);
}

HOOK("raw_tp/sys_enter", on_call, struct bpf_raw_tracepoint_args *, context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct registers *regs = user_registers(task);
	struct device_closed_event closed = { .head.type = EVENT_DEVICE_CLOSED };
	__u64 number = context->args[1];
	struct gpu_thread *thread;
	enum gpu_driver driver;
	struct file *file;
	__u32 device;

	if ((number != __NR_ioctl && number != __NR_close) || !active ||
	    !event_identify(&closed.head, task) || !registers_are_native(regs))
		return 0;
	file = file_of(task, syscall_argument(regs, 0));
	device = BPF_CORE_READ(file, f_inode, i_rdev);
	driver = gpu_driver_of(&host.gpu_majors, BPF_CORE_READ(file, f_inode, i_mode),
			       device >> MINOR_BITS);
	if (!driver)
		return 0;
	closed.head.time_ns = bpf_ktime_get_ns();
	closed.file = (__u64)file;
	if (number == __NR_close) {
		if (is_last_reference(file))
			ring_send_or_count(&closed.head, sizeof(closed), RING_FOR_TOTALS);
		return 0;
	}
	thread = thread_storage(&threads, task);
	if (!thread) {
		atomic_add(&lost_events, 1);
		return 0;
	}
	thread->ioctl = (struct ioctl_event){
		.call = { closed.head, closed.head.time_ns },
		.file = { .id = (__u64)file,
			  .fd = syscall_argument(regs, 0),
			  .driver = driver,
			  .major = device >> MINOR_BITS,
			  .minor = device % (1 << MINOR_BITS) },
		.command = syscall_argument(regs, 1),
	};
	thread->last_fence = 0;
	read_argument(&thread->ioctl, thread->ioctl.before, IOCTL_BYTES_BEFORE,
		      syscall_argument(regs, 2));
	return 0;
}

static __always_inline bool can_allocate(const struct ioctl_event *event)
{
	__u64 driver = event->file.driver;

	barrier_var(driver);
	return driver < GPU_DRIVERS && allocates[driver][_IOC_NR(event->command)];
}

HOOK("raw_tp/sys_exit", on_return, struct bpf_raw_tracepoint_args *, context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct registers *regs = user_registers(task);
	struct gpu_thread *thread = syscall_number(regs) == __NR_ioctl
					    ? bpf_task_storage_get(&threads, task, NULL, 0)
					    : NULL;
	const struct thread_notes *notes;
	struct ioctl_event *event;
	__u64 period;

	if (!thread || !is_in_ioctl(thread))
		return 0;
	event = &thread->ioctl;
	notes = bpf_task_storage_get(&shared_notes, task, NULL, 0);
	event->call.head.type = EVENT_IOCTL;
	event->call.head.time_ns = bpf_ktime_get_ns();
	event->call.result = (__s64)context->args[1];
	event->is_within_cuda = notes && notes->cuda.allocates && is_in_cuda(task, &notes->cuda);
	read_argument(event, event->after, IOCTL_BYTES_AFTER, syscall_argument_at_exit(regs, 2));
	if (event->file.driver == GPU_NVIDIA)
		event->nvidia_size_bytes = read_word(*(__u64 *)&event->after[NVIDIA_PARAMETERS] +
						     NVIDIA_PARAMETERS_SIZE);
	period = can_allocate(event) ? 1 : call_stack_period(&event->call.head, event->command);
	if (period)
		event->call.period = call_stack_send(EVENT_IOCTL_STACK, &event->call.head, task,
						     regs, NULL, period);
	ring_send_or_count(&event->call.head, sizeof(*event), RING_FOR_TOTALS);
	event->call.start_ns = 0;
	tally_add(cost_ns, bpf_ktime_get_ns() - event->call.head.time_ns);
	return 0;
}

static __always_inline void send_fence(struct fence_event *event)
{
	event->call.head.type = EVENT_FENCE;
	event->call.head.time_ns = bpf_ktime_get_ns();
	ring_send_or_count(&event->call.head, sizeof(*event), RING_FOR_SAMPLES);
}

/*
 * A fence that is made within a target's ioctl is that thread's job. The GPU scheduler makes two,
 * side by side and of consecutive contexts: one for when the job is sent on, and one for its end.
 */
SEC("raw_tp/dma_fence_init")
int on_fence_init(struct bpf_raw_tracepoint_args *context)
{
	struct gpu_thread *thread =
		bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	__u64 fence = context->args[0],
	      fence_context = BPF_CORE_READ((struct dma_fence *)fence, context);
	struct fence_event *earlier;

	if (!thread || !is_in_ioctl(thread)) {
		bpf_map_delete_elem(&fences,
				    &fence); /* an earlier one here was freed unsignalled */
		return 0;
	}
	earlier = bpf_map_lookup_elem(&fences, &thread->last_fence);
	if (earlier && fence == thread->last_fence + bpf_core_type_size(struct dma_fence) &&
	    fence_context == thread->last_context + 1)
		earlier->span = FENCE_QUEUED;
	thread->last_fence = fence;
	thread->last_context = fence_context;
	bpf_map_update_elem(&fences, &fence,
			    &(struct fence_event){ { thread->ioctl.call.head, bpf_ktime_get_ns() },
						   thread->ioctl.file,
						   FENCE_JOB },
			    BPF_ANY);
	return 0;
}

SEC("raw_tp/dma_fence_signaled")
int on_fence_signaled(struct bpf_raw_tracepoint_args *context)
{
	__u64 fence = context->args[0];
	struct fence_event *event = bpf_map_lookup_elem(&fences, &fence);

	if (event) {
		send_fence(event);
		bpf_map_delete_elem(&fences, &fence);
	}
	return 0;
}

SEC("raw_tp/dma_fence_wait_start")
int on_fence_wait(void *context)
{
	struct gpu_thread *thread =
		bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);

	if (thread)
		thread->wait_start_ns = bpf_ktime_get_ns();
	return 0;
}

SEC("raw_tp/dma_fence_wait_end")
int on_fence_waited(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct gpu_thread *thread = bpf_task_storage_get(&threads, task, NULL, 0);
	struct fence_event event = { .span = FENCE_WAITED };

	if (!thread || !thread->wait_start_ns || !active || !event_identify(&event.call.head, task))
		return 0;
	event.call.start_ns = thread->wait_start_ns;
	thread->wait_start_ns = 0;
	if (is_in_ioctl(thread))
		event.file = thread->ioctl.file;
	send_fence(&event);
	return 0;
}
