/* CUDA and its libraries: a probe on each entry point, and one on its return. */
#include "call_stacks.h"
#include "gpu_events.h"

struct open_call {
	__u64 sp;
	__u64 start_ns;
	union cuda_cookie cookie;
	struct cuda_arguments arguments;
};

struct cuda_thread {
	struct open_call calls[CUDA_LAYERS];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct cuda_thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_ARMED_PROCESSES);
	__type(key, __u32); /* a process */
	__type(value, __u64);
} governed_ns SEC(".maps");

static __always_inline __u64 argument_at(const struct open_call *call, __u64 number)
{
	__u64 index = number - 1;

	barrier_var(index);
	return index < CUDA_ARGUMENTS ? call->arguments.in[index] : 0;
}

static __always_inline void read_extra(struct open_call *call, __u64 address)
{
	bpf_probe_read_user(call->arguments.extra, sizeof(call->arguments.extra), (void *)address);
}

static __always_inline void begin(struct open_call *call, struct thread_notes *notes,
				  const struct registers *regs, union cuda_cookie cookie)
{
	__u64 arguments[] = {
		regs->arg0, regs->arg1, regs->arg2, regs->arg3, regs->arg4, regs->arg5
	};

	call->sp = regs->sp;
	call->cookie = cookie;
	__builtin_memcpy(call->arguments.in, arguments, sizeof(arguments));
	if (cookie.extra > CUDA_ARGUMENTS)
		read_extra(call, call->sp + 8 * (__u64)(cookie.extra - CUDA_ARGUMENTS));
	if (cookie.layer == LAYER_API) {
		notes->cuda_wait_sp = cookie.flags & CUDA_WAITS ? call->sp : 0;
		notes->cuda_allocation_sp = cookie.flags & CUDA_ALLOCATES ? call->sp : 0;
	}
	notes->last_hijack = (struct unwind_hijack){ call->sp, read_word(call->sp) };
	call->start_ns = bpf_ktime_get_ns();
}

static __always_inline void send_call(struct open_call *call, const struct call_event *common)
{
	struct scratch *scratch = scratch_claim();
	struct cuda_event *event;
	long name_bytes = 0;

	if (!scratch) {
		atomic_add(&lost_events, 1);
		return;
	}
	event = (void *)scratch->bytes;
	event->call = *common;
	event->entry = call->cookie.entry;
	event->arguments = call->arguments;
	if (call->cookie.name)
		name_bytes = bpf_probe_read_user_str(event->name, CUDA_NAME_BYTES,
						     (void *)argument_at(call, call->cookie.name));
	scratch->used_bytes = name_bytes > 0 ? name_bytes : 0;
	if (!scratch_send(scratch, sizeof(*event), RING_FOR_TOTALS, false))
		atomic_add(&lost_events, 1);
	scratch_release(scratch);
}

/* Returns the period of the stack that it is to have, or 0. */
static __always_inline __u64 end(struct open_call *call, struct thread_notes *notes,
				 const struct event *head)
{
	union cuda_cookie cookie = call->cookie;

	call->sp = 0;
	if (cookie.layer == LAYER_API)
		notes->cuda_wait_sp = notes->cuda_allocation_sp = 0;
	if (cookie.out)
		call->arguments.out = read_word(argument_at(call, cookie.out));
	if (cookie.extra && cookie.extra <= CUDA_ARGUMENTS)
		read_extra(call, argument_at(call, cookie.extra) + 8 * (__u64)cookie.extra_word);
	if (!(cookie.flags & CUDA_HAS_STACK))
		return 0;
	return cookie.flags & CUDA_ALLOCATES
		       ? 1
		       : call_stack_period(head,
					   mix(cookie.entry, argument_at(call, cookie.kernel)));
}

static __always_inline void charge(const struct event *head, struct thread_notes *notes,
				   union cuda_cookie cookie)
{
	__u64 spent_ns = bpf_ktime_get_ns() - head->time_ns +
			 (cookie.flags & CUDA_RETURNS	? host.costs.return_ns
			  : cookie.flags & CUDA_STEPPED ? host.costs.stepped_ns
							: host.costs.emulated_ns);
	__u64 *governed = bpf_map_lookup_elem(&governed_ns, &head->target.process);

	notes->delay_ns += spent_ns;
	atomic_add(&cost_ns, spent_ns);
	/* Kernels are named once, as their program loads. */
	if (!(cookie.flags & (CUDA_IS_HOT | CUDA_HAS_STACK)))
		return;
	if (governed)
		atomic_add(governed, spent_ns);
	else
		bpf_map_update_elem(&governed_ns, &head->target.process, &spent_ns, BPF_NOEXIST);
}

SEC("uprobe")
int on_site(struct registers *regs)
{
	union cuda_cookie cookie = { .bits = bpf_get_attach_cookie(regs) };
	struct task_struct *task = bpf_get_current_task_btf();
	struct call_event event = { .head.type = EVENT_CUDA };
	__u64 layer = cookie.layer, period;
	struct thread_notes *notes;
	struct cuda_thread *thread;
	struct open_call *call;

	barrier_var(layer);
	if (!active || layer >= CUDA_LAYERS || !event_identify(&event.head, task))
		return 0;
	event.head.time_ns = bpf_ktime_get_ns();
	thread = thread_storage(&threads, task);
	notes = thread_notes(task);
	if (!thread || !notes) {
		atomic_add(&lost_events, 1);
		return 0;
	}
	call = &thread->calls[layer];
	if (!(cookie.flags & CUDA_RETURNS)) {
		if (!is_in_call(task, call->sp))
			begin(call, notes, regs, cookie);
	} else if (call->sp && regs->sp == call->sp + 8) {
		event.start_ns = call->start_ns;
		event.result = (int)regs->result;
		period = end(call, notes, &event.head);
		if (period)
			event.period = call_stack_send(&event.head, task, regs, true, period);
		send_call(call, &event);
	}
	charge(&event.head, notes, cookie);
	return 0;
}
