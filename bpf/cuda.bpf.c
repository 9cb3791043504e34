/*
 * CUDA and its libraries. Hooks the entry and the exits of each API function with uprobes, and
 * keeps each thread's outermost open call in each layer. As that returns, it sends EVENT_CUDA with
 * the arguments and the result, and for a sample of the calls EVENT_CUDA_STACK before it.
 */
#include "call_stacks.h"
#include "governed.h"
#include "gpu_events.h"

struct open_call {
	struct awaited_call awaited;
	struct probe_group group;
	__u64 start_ns;
	union cuda_cookie cookie;
	struct cuda_arguments arguments;
};

struct cuda_thread {
	struct open_call calls[CUDA_LAYERS];
};

THREAD_MAP(threads, struct cuda_thread);

__u64 unseen_returns;

/* Arguments are numbered from 1, as in the cookie. */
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

/* A call that was open when its probes came off is forgotten. */
static __always_inline bool is_open(struct open_call *call)
{
	if (call->awaited.frame.id && was_paused_since(&call->group, call->start_ns))
		call->awaited.frame.id = 0;
	return call->awaited.frame.id;
}

static __always_inline void enter(struct open_call *call, struct thread_notes *notes,
				  const struct registers *regs, const struct site_layout *site,
				  union cuda_cookie cookie, __u32 process)
{
	__u64 frame = site_entry_frame(site, regs);

	if (is_open(call) &&
	    call_nesting(&call->awaited, frame, regs->pc, &unseen_returns) == NESTING_WITHIN)
		return;
	call_begin(&call->awaited, frame, regs->pc);
	call->group = (struct probe_group){ process, (cookie.flags & CUDA_IS_HOT) != 0 };
	call->cookie = cookie;
#pragma unroll
	for (int i = 0; i < CUDA_ARGUMENTS; i++)
		call->arguments.in[i] = site_value(regs, &site->entry.values[i]);
	if (cookie.extra > CUDA_ARGUMENTS)
		read_extra(call,
			   frame_caller_sp(frame) + 8 * (__u64)(cookie.extra - CUDA_ARGUMENTS - 1));
	call->start_ns = bpf_ktime_get_ns();
	if (cookie.layer == LAYER_API)
		notes->cuda = (struct cuda_note){ .frame = call->awaited.frame,
						  .group = call->group,
						  .start_ns = call->start_ns,
						  .waits = cookie.flags & CUDA_WAITS,
						  .allocates = cookie.flags & CUDA_ALLOCATES };
}

/* Functions of different layers can share their last instructions, so the frame picks the call. */
static __always_inline struct open_call *call_ending_at(struct cuda_thread *thread, __u64 frame)
{
	__u64 found = CUDA_LAYERS;

#pragma unroll
	for (int layer = 0; layer < CUDA_LAYERS; layer++) {
		if (thread->calls[layer].awaited.frame.id == frame)
			found = layer;
	}
	barrier_var(found);
	return found < CUDA_LAYERS ? &thread->calls[found] : NULL;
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

/* Reads the call's outputs. Returns how many calls its stack stands for, or 0 if it gets none. */
static __always_inline __u64 end(struct open_call *call, struct thread_notes *notes,
				 const struct event *head)
{
	union cuda_cookie cookie = call->cookie;

	call->awaited.frame.id = 0;
	if (cookie.layer == LAYER_API)
		notes->cuda.frame.id = 0;
	if (cookie.out)
		call->arguments.out = read_word(argument_at(call, cookie.out));
	if (cookie.extra && cookie.extra <= CUDA_ARGUMENTS)
		read_extra(call, argument_at(call, cookie.extra) + 8 * (__u64)cookie.extra_word);
	if (!(cookie.flags & CUDA_HAS_STACK))
		return 0;
	if (cookie.flags & CUDA_ALLOCATES)
		return 1;
	return call_stack_period(head, mix(cookie.entry, argument_at(call, cookie.kernel)));
}

static __always_inline void charge(const struct event *head, struct thread_notes *notes,
				   const struct site_layout *site, union cuda_cookie cookie)
{
	__u64 spent_ns = bpf_ktime_get_ns() - head->time_ns + site_trap_ns(site);

	notes->delay_ns += spent_ns;
	tally_add(cost_ns, spent_ns);
	/* The other probes only learn the names of GPU kernels, once each, so they stay on. */
	if (cookie.flags & (CUDA_IS_HOT | CUDA_HAS_STACK))
		governed_add(head, spent_ns);
}

static __always_inline void leave(struct open_call *call, struct thread_notes *notes,
				  const struct registers *regs, const struct site_layout *site,
				  struct call_event *event)
{
	__u64 period;

	call_set_left(&call->awaited, site->roles & SITE_RESULT_UNSEEN, &unseen_returns);
	if (site->roles & SITE_RESULT_UNSEEN)
		return;
	event->start_ns = call->start_ns;
	event->result = (int)site_value(regs, &site->exit.values[0]);
	period = end(call, notes, &event->head);
	if (period)
		event->period =
			call_stack_send(EVENT_CUDA_STACK, &event->head, bpf_get_current_task_btf(),
					regs, &site->exit, period);
	send_call(call, event);
}

SEC("uprobe")
int on_site(struct registers *regs)
{
	union cuda_cookie cookie = { .bits = 0 };
	bool is_ours = site_cookie(regs, &cookie.bits);
	struct task_struct *task = bpf_get_current_task_btf();
	struct call_event event = { .head.type = EVENT_CUDA };
	const struct site_layout *site = site_layout(cookie.layout);
	__u64 layer = cookie.layer;
	struct thread_notes *notes;
	struct cuda_thread *thread;
	struct open_call *call;

	barrier_var(layer);
	if (!active || !is_ours || !site || layer >= CUDA_LAYERS ||
	    !event_identify(&event.head, task))
		return 0;
	event.head.time_ns = bpf_ktime_get_ns();
	thread = thread_storage(&threads, task);
	notes = thread_notes(task);
	if (!thread || !notes) {
		atomic_add(&lost_events, 1);
		return 0;
	}
	if (site->roles & SITE_ENTRY)
		enter(&thread->calls[layer], notes, regs, site, cookie, event.head.target.process);
	call = site_exits(site, regs) ? call_ending_at(thread, site_exit_frame(site, regs)) : NULL;
	if (call && is_open(call))
		leave(call, notes, regs, site, &event);
	charge(&event.head, notes, site, cookie);
	return 0;
}
