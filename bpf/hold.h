/*
 * Keeps a thread from running on until the recorder has seized it with ptrace, at the two moments
 * when its breakpoints must be looked at first: an exec, and a mapping of a probed file as data.
 * user/record/hold.h has the other side.
 *
 * BPF cannot sleep here, so it spins, for about 0.1 ms, while a listener on another CPU answers.
 * That listener may be kept off its CPU, as by another spinning thread. So where this CPU has a
 * listener too, the thread soon stops spinning, and is seized when that one preempts it.
 *
 * If nothing answers, the thread goes on untouched. Probes outlive an exec, so the new program is
 * then held at one of its next mmaps instead: the loader makes several, and a program that copies
 * code must map memory for the copy.
 */
#pragma once

#include "hold_maps.h"
#include "loop.h"
#include "shared.h"

#define ANSWER_WAIT_NS 20000000
#define ANSWER_WAIT_BESIDE_LISTENER_NS 1000000
/* Each can spin for ANSWER_WAIT_NS, so this bounds what a stopped recorder costs a program. */
#define HOLD_RETRIES 8

MAP(hold_slots, ARRAY, BPF_F_MMAPABLE, __u32, struct hold_slot, HOLD_MAX_CPUS);

/* Only its wake-ups matter. libbpf rounds its size up to a page. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1);
} hold_doorbell SEC(".maps");

GROWING_MAP(probed_files, struct probed_file_key, struct probed_range, 16 * MAX_ARMED_PROCESSES);

/* For each address space whose exec was not seen to be held, the retries that it has left. */
LRU_MAP(missed_holds, __u32, __s64, MAX_ARMED_PROCESSES);
/* Until then, an mmap need not look there. */
bool has_missed_a_hold;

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

static __always_inline struct hold_slot *hold_own_slot(void)
{
	return bpf_map_lookup_elem(&hold_slots, &(__u32){ bpf_get_smp_processor_id() });
}

/* By the recorder, or by a debugger, which rules out a hold. */
static __always_inline bool is_being_traced(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return BPF_CORE_READ(task, ptrace);
}

/* Call it before sending the event that the recorder must act on, and hold_await() after. */
static __always_inline void hold_ask(struct hold_wait *wait, const struct event *head,
				     enum hold_cause cause)
{
	union hold_request asked = { { head->pid, head->tid, HOLD_ASKED, cause } };
	struct hold_slot *slot = hold_own_slot();

	if (!slot || slot->request || is_being_traced())
		return;
	slot->asked_ns = wait->began_ns = bpf_ktime_get_ns();
	if (__sync_val_compare_and_swap(&slot->request, 0, asked.bits) == 0)
		wait->asked = asked;
}

LOOP_BODY(hold_spin, struct hold_wait *wait)
{
	__u64 waited_ns = bpf_ktime_get_ns() - wait->began_ns;
	union hold_request seizing = wait->asked;
	struct hold_slot *slot = hold_own_slot();
	__u64 now;

	if (!slot)
		return true;
	seizing.stage = HOLD_SEIZING;
	now = *(volatile __u64 *)&slot->request;
	if (now != wait->asked.bits)
		return now != seizing.bits || waited_ns > HOLD_EXPIRY_NS;
	if (slot->has_listener)
		return waited_ns > ANSWER_WAIT_BESIDE_LISTENER_NS;
	return waited_ns > ANSWER_WAIT_NS &&
	       __sync_val_compare_and_swap(&slot->request, now, 0) == now;
}

/* One loop's turns take a fraction of a millisecond, so this outer loop repeats it. */
LOOP_BODY(hold_spin_round, struct hold_wait *wait)
{
	return loop_run(hold_spin, wait) < LOOP_MAX_TURNS;
}

static __always_inline void hold_await(struct hold_wait *wait)
{
	if (!wait->asked.bits)
		return;
	bpf_ringbuf_output(&hold_doorbell, &wait->asked, sizeof(wait->asked), BPF_RB_FORCE_WAKEUP);
	loop_run(hold_spin_round, wait);
	tally_add(cost_ns, bpf_ktime_get_ns() - wait->began_ns);
}

/* Call it after the hold_await() of an exec. */
static __always_inline void hold_remember_if_missed(const struct event *head)
{
	if (is_being_traced())
		return;
	bpf_map_update_elem(&missed_holds, &head->target.space, &(__s64){ HOLD_RETRIES }, BPF_ANY);
	has_missed_a_hold = true;
}

/* Call it in each mmap. */
static __always_inline void hold_retry_if_missed(struct task_struct *task)
{
	struct hold_wait wait = {};
	struct event head = {};
	__s64 *retries;

	if (!has_missed_a_hold || !event_identify(&head, task))
		return;
	retries = bpf_map_lookup_elem(&missed_holds, &head.target.space);
	if (!retries)
		return;
	hold_ask(&wait, &head, HOLD_FOR_EXEC);
	hold_await(&wait);
	if (is_being_traced() || --*retries <= 0)
		bpf_map_delete_elem(&missed_holds, &head.target.space);
}
