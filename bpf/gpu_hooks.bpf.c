/*
 * Device tensors, and the stacks of --device-time. Hooks PyTorch's reporters of memory and the
 * injected library's USDT sites with uprobes, and sends EVENT_GPU_HOOK with their arguments.
 */
#include "stack.h"

#include "governed.h"
#include "gpu_hooks.h"

__u64 lost_stacks;

static __always_inline bool send_with_stack(const struct hook_event *hook, struct task_struct *task,
					    const struct registers *regs,
					    const struct site_layout *site)
{
	struct scratch *scratch = ring_has_room(RING_FOR_DETAIL) ? scratch_claim() : NULL;
	struct stack_event *event;

	if (!scratch)
		return false;
	event = stack_event_of(scratch);
	stack_begin(scratch, &hook->head);
	*(struct hook_event *)event = *hook;
	stack_load_registers(&event->resume, regs);
	if (hook->kind >= HOOK_TENSOR)
		site_unwind(&event->resume, regs, &site->entry);
	return stack_finish(scratch, task, RING_FOR_DETAIL, RING_FOR_DETAIL);
}

static __always_inline void send(struct hook_event *hook, struct task_struct *task,
				 const struct registers *regs, const struct site_layout *site)
{
	bool is_free = hook->kind == HOOK_TENSOR && (__s64)hook->arguments[1] < 0;

	if (!is_free && send_with_stack(hook, task, regs, site))
		return;
	if (!is_free)
		atomic_add(&lost_stacks, 1);
	if (hook->kind >= HOOK_TENSOR)
		ring_send_or_count(&hook->head, sizeof(*hook), RING_FOR_TOTALS);
}

static __always_inline void charge(const struct event *head, struct task_struct *task,
				   const struct site_layout *site)
{
	__u64 spent_ns = bpf_ktime_get_ns() - head->time_ns + site_trap_ns(site);
	struct thread_notes *notes = thread_notes(task);

	if (notes)
		notes->delay_ns += spent_ns;
	tally_add(cost_ns, spent_ns);
	governed_add(head, spent_ns);
}

SEC("uprobe")
int on_site(struct registers *regs)
{
	union hook_cookie cookie = { .bits = 0 };
	bool is_ours = site_cookie(regs, &cookie.bits);
	struct task_struct *task = bpf_get_current_task_btf();
	struct hook_event hook = { .head.type = EVENT_GPU_HOOK, .kind = cookie.kind };
	const struct site_layout *site = site_layout(cookie.layout);

	if (!active || !is_ours || !site || !event_identify(&hook.head, task))
		return 0;
	hook.head.time_ns = bpf_ktime_get_ns();
#pragma unroll
	for (int i = 0; i < HOOK_ARGUMENTS; i++)
		hook.arguments[i] = site_value(regs, &site->entry.values[i]);
	if (hook.kind < HOOK_TENSOR ||
	    (__u8)(hook.kind == HOOK_TENSOR ? hook.arguments[4] : hook.arguments[3]) ==
		    TORCH_DEVICE_CUDA)
		send(&hook, task, regs, site);
	charge(&hook.head, task, site);
	return 0;
}
