/*
 * Threads' clocks while the hooks on switches are off, to keep the budget. The scheduler's own
 * counters then give each thread's time by state, though not when that was, nor why it waited.
 * A wait that began before the rest stays whole, and its waker is still seen.
 */
#pragma once

#include "clocks.h"
#include "task_iterator.h"

#define SLEEPER_SLOTS 32768

bool is_resting;
/* By a hash of the tid, how many threads are in such a wait. It spares other wake-ups a lookup. */
__u8 sleepers[SLEEPER_SLOTS];

static __always_inline __u8 *sleeper_slot(struct task_struct *task)
{
	__u64 slot = task->pid;

	barrier_var(slot);
	return &sleepers[slot % SLEEPER_SLOTS];
}

static __always_inline struct kernel_totals kernel_totals_of(struct task_struct *task)
{
	return (struct kernel_totals){ .time_ns = bpf_ktime_get_ns(),
				       .runtime_ns = task->se.sum_exec_runtime,
				       .run_delay_ns = run_delay_ns(task),
				       .switches = task->nvcsw + task->nivcsw,
				       .preemptions = task->nivcsw,
				       .migrations = task->se.nr_migrations };
}

static __always_inline void rest_begin(struct thread_clock *clock, struct task_struct *task)
{
	clock->known = kernel_totals_of(task);
	clock->is_resting = true;
	if (clock->state == THREAD_BLOCKED)
		++*sleeper_slot(task);
}

static __always_inline __u64 at_most(__u64 value, __u64 limit)
{
	return value < limit ? value : limit;
}

/* Adds what the thread has done since its totals were last known. */
static __noinline void rest_catch_up(struct event *head, struct thread_clock *clock,
				     struct task_struct *task)
{
	struct kernel_totals now = kernel_totals_of(task), *known = &clock->known;
	__u64 left_ns = now.time_ns - known->time_ns, running_ns, runnable_ns;

	if (now.switches == known->switches && clock->state == state_of(task)) {
		*known = now;
		return;
	}
	head->time_ns = known->time_ns;
	if (clock->state == THREAD_BLOCKED)
		clock->waker_process = clock->waker_tid = clock->party = 0;
	apply_change(head, clock, IS_CUT, SCHED_UNSEEN);
	running_ns = at_most(now.runtime_ns - known->runtime_ns, left_ns);
	runnable_ns = at_most(now.run_delay_ns - known->run_delay_ns, left_ns - running_ns);

	__sync_fetch_and_add(&clock->version, 1);
	clock->state_ns[THREAD_RUNNING] += running_ns;
	clock->state_ns[THREAD_RUNNABLE] += runnable_ns;
	clock->state_ns[THREAD_BLOCKED] += left_ns - running_ns - runnable_ns;
	clock->switches += now.switches - known->switches;
	clock->preemptions += now.preemptions - known->preemptions;
	clock->migrations += now.migrations - known->migrations;
	clock->since_ns = now.time_ns;
	take_name(clock, task);
	*known = now;
	__sync_fetch_and_add(&clock->version, 1);
}

/* The task is being woken, and its waker has been noted. */
static __always_inline void rest_end_wait(struct event *head, struct thread_clock *clock,
					  struct task_struct *task)
{
	if (clock->state != THREAD_BLOCKED)
		return;
	--*sleeper_slot(task);
	clock->known = kernel_totals_of(task);
	head->time_ns = clock->known.time_ns;
	apply_change(head, clock, IS_CUT, SCHED_UNSEEN);
}

/* An interval of no length tells how long it lived. The clock stays the task's, for whom it wakes.
 */
static __always_inline void rest_exit(struct event *head, struct thread_clock *clock,
				      struct task_struct *task)
{
	rest_catch_up(head, clock, task);
	clock->state = THREAD_RUNNING;
	head->time_ns = clock->known.time_ns;
	apply_change(head, clock, IS_CUT, SCHED_EXITED);
}

/* The clock has just caught up, and the hooks are on again. */
static __always_inline void rest_end(struct thread_clock *clock, struct task_struct *task)
{
	if (clock->state == SCHED_UNSEEN) {
		clock->state = state_of(task);
		clock->last_cpu = 0;
		if (clock->state == THREAD_BLOCKED) {
			begin_wait(clock, task);
			totals_of(clock, clock->reason)->count++;
		}
	}
	clock->runtime_ns = clock->known.runtime_ns;
	clock->run_delay_ns = clock->known.run_delay_ns;
	clock->is_resting = false;
}
