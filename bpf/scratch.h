/* Scratch space, in which events that are too large for the BPF stack are built. */
#pragma once

#include "shared.h"

/*
 * A uprobe program can be preempted, or interrupted by the sampler, so scratch space cannot simply
 * be per CPU. It is claimed, starting from the CPU's own slots.
 */
static __always_inline struct scratch *scratch_claim(void)
{
	__u32 first = bpf_get_smp_processor_id() * SCRATCH_SLOTS_PER_CPU;

	for (__u32 i = 0; i < SCRATCH_TRIES; i++) {
		__u32 index = (first + i) % (host.scratch_slots ?: 1);
		struct scratch *scratch = bpf_map_lookup_elem(&shared_scratch, &index);

		if (scratch && !__sync_lock_test_and_set(&scratch->busy, 1))
			return scratch;
	}
	return NULL;
}

static __always_inline void scratch_release(struct scratch *scratch)
{
	lock_release(&scratch->busy);
}

/* Sends an event of this fixed size, and the used_bytes that follow it. */
static __always_inline bool scratch_send(struct scratch *scratch, __u64 size_bytes,
					 enum ring_share share, bool is_urgent)
{
	size_bytes += *(volatile __u64 *)&scratch->used_bytes;
	barrier_var(size_bytes);
	return size_bytes <= sizeof(scratch->bytes) &&
	       ring_put((void *)scratch->bytes, size_bytes, share, is_urgent);
}

static __always_inline struct stack_event *stack_event_of(struct scratch *scratch)
{
	return (struct stack_event *)scratch->bytes;
}

static __always_inline void stack_begin(struct scratch *scratch, const struct event *head)
{
	struct stack_event *event = stack_event_of(scratch);

	event->head = *head;
	event->kernel_depth = 0;
	event->script_depth = 0;
	event->user_depth = 0;
	event->after_trap = false;
	event->modules = (struct called_modules){};
	event->result = event->script_result = UNWIND_COMPLETE;
	scratch->used_bytes = 0;
}

/* The end of what data[] holds so far, with at least a chunk of room behind it. */
static __always_inline void *stack_data_end(struct scratch *scratch)
{
	__u64 used_bytes = *(volatile __u64 *)&scratch->used_bytes;

	if (used_bytes > STACK_DATA_BYTES)
		return NULL;
	barrier_var(used_bytes);
	return (char *)stack_event_of(scratch)->data + used_bytes;
}
