/*
 * Keeps a thread in the kernel until the recorder has seized it with ptrace, at the two moments
 * when its breakpoints must be looked at before it goes on: an exec, and a mapping of a probed file
 * as data. BPF cannot sleep here, so it spins, for about 0.1 ms. If no tracer answers, the thread
 * goes on untouched. user/record/hold.h has the other side.
 */
#pragma once

#include "hold_maps.h"
#include "loop.h"
#include "shared.h"

#define ANSWER_WAIT_NS 20000000
#define SEIZE_WAIT_NS 100000000

MAP(hold_request, ARRAY, BPF_F_MMAPABLE, __u32, __u64, 1);

/* Only its wake-ups matter. libbpf rounds its size up to a page. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1);
} hold_doorbell SEC(".maps");

GROWING_MAP(probed_files, struct probed_file_key, struct probed_range, 16 * MAX_ARMED_PROCESSES);

/* False on a single CPU, where no tracer could run while the thread spins. */
const volatile bool can_hold = false;

struct hold_wait {
	union hold_request asked; /* 0 if no request could be made */
	__u64 began_ns;
};

static __always_inline const struct probed_range *probed_range_of(const struct event *head,
								  __u64 inode)
{
	struct probed_file_key key = { head->target.process, inode };

	return bpf_map_lookup_elem(&probed_files, &key);
}

/* Call it before sending the event that the recorder must act on, and hold_await() after. */
static __always_inline void hold_ask(struct hold_wait *wait, const struct event *head,
				     enum hold_cause cause)
{
	__u64 *request = bpf_map_lookup_elem(&hold_request, &(__u32){ 0 });
	union hold_request asked = { { head->pid, head->tid, HOLD_ASKED, cause } };

	wait->began_ns = bpf_ktime_get_ns();
	if (can_hold && request && __sync_val_compare_and_swap(request, 0, asked.bits) == 0)
		wait->asked = asked;
}

LOOP_BODY(hold_spin, struct hold_wait *wait)
{
	__u64 *request = bpf_map_lookup_elem(&hold_request, &(__u32){ 0 });
	__u64 waited_ns = bpf_ktime_get_ns() - wait->began_ns;
	union hold_request seizing = wait->asked;
	__u64 now;

	if (!request)
		return true;
	seizing.stage = HOLD_SEIZING;
	now = *(volatile __u64 *)request;
	if (now == wait->asked.bits)
		return waited_ns > ANSWER_WAIT_NS &&
		       __sync_val_compare_and_swap(request, now, 0) == now;
	return now != seizing.bits || waited_ns > SEIZE_WAIT_NS;
}

/* One loop's turns take a fraction of a millisecond, so this outer loop repeats it. */
LOOP_BODY(hold_spin_round, struct hold_wait *wait)
{
	return loop_run(hold_spin, wait) < LOOP_MAX_TURNS;
}

static __always_inline void hold_await(struct hold_wait *wait)
{
	if (!can_hold || !wait->asked.bits)
		return;
	bpf_ringbuf_output(&hold_doorbell, &wait->asked, sizeof(wait->asked), BPF_RB_FORCE_WAKEUP);
	loop_run(hold_spin_round, wait);
	tally_add(cost_ns, bpf_ktime_get_ns() - wait->began_ns);
}
