/* The scheduler source's map. */
#pragma once

#include "events.h"
#include "thread_state.h"
#include "wait_reason.h"

#define SCHED_MAX_THREADS 16384
#define SCHED_EXITED THREAD_STATES
#define SCHED_UNSEEN (THREAD_STATES + 1) /* it has changed state while the hooks were off */

struct thread_key {
	__u32 process;
	__u32 tid;
};

/* A wait is counted as it begins. It is "placed" once the sampled stacks stand for it. */
struct wait_totals {
	__u64 total_ns;
	__u64 placed_ns;
	__u32 count; /* these may wrap */
	__u32 placed_count;
};

/* The waits of the system call in progress. */
struct pending_wait {
	__u64 syscall_id;
	__u64 total_ns;
	__u32 count;
	__u32 reason;
};

/* Tells one system call of a thread from its next. */
static inline __u64 syscall_id_of(__u64 number, __u64 sp, __u64 pc)
{
	const __u64 multiplier = 0x9e3779b97f4a7c15;

	return (number * multiplier + sp) * multiplier + pc;
}

/* What the scheduler itself has counted for a thread, at some time. */
struct kernel_totals {
	__u64 time_ns;
	__u64 runtime_ns;
	__u64 run_delay_ns;
	__u32 switches; /* these may wrap */
	__u32 preemptions;
	__u32 migrations;
};

struct thread_clock {
	struct wait_totals waits[WAIT_REASONS];
	struct pending_wait pending;
	__u64 state_ns[THREAD_STATES];
	__u64 switches;
	__u64 preemptions;
	__u64 migrations;
	__u64 arrivals;	 /* on a CPU, that the hooks saw */
	__u64 handovers; /* of those, the ones straight after another target */
	__u64 max_runqueue_ns;
	__u64 since_ns;
	__u64 task; /* its address, or 0 before the kernel side has met it and once it has gone */
	/* The scheduler's own totals, when it last left a CPU. */
	__u64 runtime_ns;
	__u64 run_delay_ns;
	struct kernel_totals known; /* in a rest: those up to which the clock is right */
	__u64 quota_ns; /* how far ahead its events have spent the thread's share of the ring */
	__u32 runqueue_waits[RUNQUEUE_BUCKETS]; /* these may wrap */
	__u32 last_cpu; /* one more than the CPU that it last ran on, or 0 if that is unknown */
	__u32 state;
	__u32 version; /* odd while an update is under way */
	char name[NAME_BYTES];
	/* The rest is about its latest wait. */
	__u32 reason;
	__u64 syscall_id; /* 0 for a page fault or an exit */
	__u64 fault_ns;	  /* added to the thread's notes when it runs again */
	__u32 slot;	  /* in pending_threads; 0 until the thread has been met in a wait */
	__u32 waker_process;
	__u32 waker_tid;
	struct awaited_file awaited;
	__u16 party;
	__u8 is_new;	 /* it has yet to run, and its waker is the thread that made it */
	__u8 is_resting; /* only the functions of bpf/rests.h may change it */
};
