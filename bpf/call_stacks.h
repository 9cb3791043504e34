/*
 * Stacks for a random sample of calls that can come too fast to take them all. Each stack moves
 * stacks_paid_until_ns on by its quota. Once that is more than a burst ahead of the clock, each
 * further CALL_NS_PER_DOUBLING halves the chance that a call gets a stack.
 */
#pragma once

#include "stack.h"

#define FREE_STACKS 16 /* for each kind of call, whatever the quota */
#define CALL_BURST_NS 5000000000
#define CALL_NS_PER_DOUBLING 100000000
#define CALL_MAX_DOUBLINGS 20

LRU_MAP(kinds_seen, __u64, __u64, 16384);

const volatile __u64 stack_quota_ns = 0;

__u64 stacks_paid_until_ns;
__u64 lost_stacks;

/* Returns how many calls this one's stack would stand for, or 0 if it is to have none. */
static __always_inline __u64 call_stack_period(const struct event *head, __u64 kind)
{
	__u64 key = mix(kind, head->target.space), *seen = bpf_map_lookup_elem(&kinds_seen, &key);
	__u64 paid_ns = stacks_paid_until_ns > head->time_ns ? stacks_paid_until_ns : head->time_ns;
	__u64 doublings = 0;

	if (!seen)
		bpf_map_update_elem(&kinds_seen, &key, &(__u64){ 1 }, BPF_NOEXIST);
	if (!seen || (*seen)++ < FREE_STACKS)
		return 1;
	if (paid_ns > head->time_ns + CALL_BURST_NS)
		doublings = (paid_ns - head->time_ns - CALL_BURST_NS) / CALL_NS_PER_DOUBLING;
	if (doublings > CALL_MAX_DOUBLINGS)
		doublings = CALL_MAX_DOUBLINGS;
	if (bpf_get_prandom_u32() % (1U << doublings))
		return 0;
	stacks_paid_until_ns = paid_ns + stack_quota_ns;
	return 1U << doublings;
}

/*
 * Each source has its own type of event, so that only it unwinds the stack. With `exit`, the stack
 * is the function's caller's. Returns period, or 0 if the stack was lost.
 */
static __always_inline __u64 call_stack_send(enum event_type type, const struct event *head,
					     struct task_struct *task, const struct registers *regs,
					     const struct frame_places *exit, __u64 period)
{
	struct scratch *scratch = ring_has_room(RING_FOR_DETAIL) ? scratch_claim() : NULL;
	bool is_sent = false;

	if (scratch) {
		stack_begin(scratch, head);
		stack_event_of(scratch)->head.type = type;
		stack_load_registers(&stack_event_of(scratch)->resume, regs);
		if (exit)
			site_unwind(&stack_event_of(scratch)->resume, regs, exit);
		is_sent = stack_finish(scratch, task, RING_FOR_DETAIL, RING_FOR_DETAIL);
	}
	if (is_sent)
		return period;
	atomic_add(&lost_stacks, 1);
	return 0;
}
