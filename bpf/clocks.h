/* Each target thread's clock: its time by state, and the intervals that it sends. */
#pragma once

#include "waits.h"

/* A thread may send 10,000 intervals a second, in bursts of up to 10,000. Totals have them all. */
#define INTERVAL_QUOTA_NS 100000
#define BURST_NS 1000000000

HASH_MAP(threads, struct thread_key, struct thread_clock, SCHED_MAX_THREADS);

/*
 * Each task's ids, by its address. A thread runs on as it exits, after its process has left the
 * targets and even after it has lost its ids.
 */
HASH_MAP(identities, __u64, struct event, SCHED_MAX_THREADS);

__u64 omitted_intervals;
__u64 untracked_changes;
__u64 reconstructed_turns;

/* A new thread's clock, which is too large to be built on the BPF stack. */
struct thread_clock fresh_clock = { .state = SCHED_EXITED };

static __always_inline struct thread_clock *find_clock(const struct event *head)
{
	return bpf_map_lookup_elem(&threads,
				   &(struct thread_key){ head->target.process, head->tid });
}

static __always_inline void send_interval(struct state_event *event, struct thread_clock *clock)
{
	struct event *head = &event->interval.head;

	if (clock->quota_ns < head->time_ns)
		clock->quota_ns = head->time_ns;
	if (clock->quota_ns > head->time_ns + BURST_NS) {
		atomic_add(&omitted_intervals, 1);
		return;
	}
	clock->quota_ns += INTERVAL_QUOTA_NS;
	ring_send_or_count(head, sizeof(*event), RING_FOR_DETAIL);
}

enum change {
	WAKES,
	GETS_CPU,
	IS_CUT, /* no switch: it only ends one interval of the timeline, and begins the next */
	LEAVES_CPU,
};

static __always_inline void count_runqueue_wait(struct thread_clock *clock, __u64 wait_ns)
{
	__u64 bucket = runqueue_bucket(wait_ns);

	barrier_var(bucket);
	if (bucket < RUNQUEUE_BUCKETS)
		clock->runqueue_waits[bucket]++;
	if (wait_ns > clock->max_runqueue_ns)
		clock->max_runqueue_ns = wait_ns;
}

/* Only a switch or an exit runs on the thread's own CPU. A wake-up runs on any. */
static __always_inline void count_switch(struct thread_clock *clock, enum change change, __u32 next)
{
	__u32 cpu = bpf_get_smp_processor_id() + 1;

	if (change == LEAVES_CPU) {
		if (next != SCHED_EXITED)
			clock->switches++;
		if (next == THREAD_RUNNABLE)
			clock->preemptions++;
	} else if (clock->last_cpu && clock->last_cpu != cpu) {
		clock->migrations++;
	}
	clock->last_cpu = next == SCHED_EXITED ? 0 : cpu;
}

static __always_inline void end_interval(struct thread_clock *clock, struct state_event *event,
					 __u64 state)
{
	__u64 lasted_ns = event->interval.head.time_ns - clock->since_ns;

	barrier_var(state);
	if (state >= THREAD_STATES || event->interval.head.time_ns < clock->since_ns)
		return;
	clock->state_ns[state] += lasted_ns;
	event->interval.start_ns = clock->since_ns;
	event->interval.what = state;
	if (state == THREAD_RUNNABLE) {
		count_runqueue_wait(clock, lasted_ns);
	} else if (state == THREAD_BLOCKED) {
		end_wait(clock, lasted_ns);
		event->reason = clock->reason;
	}
	if (state == THREAD_RUNNABLE || state == THREAD_BLOCKED)
		event->party = clock->party;
	/* A thread's first wait for a CPU names the one that started it. */
	if (state == THREAD_BLOCKED || (state == THREAD_RUNNABLE && clock->is_new)) {
		event->waker_process = clock->waker_process;
		event->waker_tid = clock->waker_tid;
	}
	clock->is_new = false;
}

/*
 * The run queue's lock orders a thread's changes. The recorder seeds a clock's state from /proc,
 * which cannot tell running from runnable, so the kind of change decides which of those has ended.
 */
static __noinline void apply_change(const struct event *head, struct thread_clock *clock,
				    enum change change, __u32 next)
{
	struct state_event event = { .interval.head = *head };
	__u64 ended = clock->state;

	if (change == LEAVES_CPU && ended < THREAD_STATES)
		ended = THREAD_RUNNING;
	else if (change == GETS_CPU && ended == THREAD_RUNNING)
		ended = THREAD_RUNNABLE;
	event.interval.head.type = EVENT_STATE;

	__sync_fetch_and_add(&clock->version, 1);
	end_interval(clock, &event, ended);
	if (next == THREAD_BLOCKED)
		totals_of(clock, clock->reason)->count++;
	if (change == GETS_CPU || change == LEAVES_CPU)
		count_switch(clock, change, next);
	clock->since_ns = head->time_ns;
	clock->state = next;
	__sync_fetch_and_add(&clock->version, 1);

	if (event.interval.start_ns)
		send_interval(&event, clock);
}

/* For a change that is happening now. It sets head's time, unless the caller has. */
static __always_inline void change_state(struct event *head, struct thread_clock *clock,
					 enum change change, __u32 next)
{
	head->time_ns = head->time_ns ?: bpf_ktime_get_ns();
	apply_change(head, clock, change, next);
}

static __always_inline bool is_asleep(const struct thread_clock *clock)
{
	return clock->state == THREAD_BLOCKED || clock->state == THREAD_STOPPED;
}

/* The time that is ago_ns before head's, but not before the clock's last change. */
static __always_inline __u64 backdate(const struct event *head, const struct thread_clock *clock,
				      __u64 ago_ns)
{
	return head->time_ns > clock->since_ns && head->time_ns - clock->since_ns > ago_ns
		       ? head->time_ns - ago_ns
		       : clock->since_ns;
}

/*
 * A kernel does not always call these programs. It skips a kprobe that interrupts other BPF work,
 * and some kernels skip every tracepoint while certain tasks are current. The wake-ups by such a
 * task go unseen, as does its switch to a target. The scheduler's own counters have their times.
 */
static __always_inline void replay_wake(struct event *head, struct thread_clock *clock,
					struct task_struct *task)
{
	__u64 arrival_ns = head->time_ns;

	clock->waker_process = clock->waker_tid = 0;
	clock->party = PARTY_UNKNOWN;
	head->time_ns = backdate(head, clock, run_delay_ns(task) - clock->run_delay_ns);
	apply_change(head, clock, WAKES, THREAD_RUNNABLE);
	head->time_ns = arrival_ns;
}

static __always_inline void replay_arrival(struct event *head, struct thread_clock *clock,
					   struct task_struct *task)
{
	head->time_ns = bpf_ktime_get_ns();
	head->time_ns =
		backdate(head, clock, BPF_CORE_READ(task, se.sum_exec_runtime) - clock->runtime_ns);
	if (is_asleep(clock))
		replay_wake(head, clock, task);
	clock->party = PARTY_UNKNOWN;
	apply_change(head, clock, GETS_CPU, THREAD_RUNNING);
	head->time_ns = 0;
	atomic_add(&reconstructed_turns, 1);
}

/* A thread that execs takes its leader's tid, while it runs, and so moves to the leader's clock. */
static __always_inline void change_clocks(struct event *former, struct thread_clock *clock,
					  __u64 task)
{
	struct thread_clock *former_clock = find_clock(former);

	if (!former_clock || former_clock->task != task || former_clock->state == SCHED_EXITED)
		return;
	former->time_ns = bpf_ktime_get_ns();
	apply_change(former, former_clock, LEAVES_CPU, SCHED_EXITED);
	former_clock->task = 0;
	__sync_fetch_and_add(&clock->version, 1);
	if (clock->state < THREAD_STATES && former->time_ns > clock->since_ns)
		clock->state_ns[clock->state % THREAD_STATES] += former->time_ns - clock->since_ns;
	clock->since_ns = former->time_ns;
	clock->state = THREAD_RUNNING;
	clock->last_cpu = bpf_get_smp_processor_id() + 1;
	__sync_fetch_and_add(&clock->version, 1);
}

/* The clock of the thread that head names, which from now on is this task's. */
static __noinline struct thread_clock *claim_clock(const struct event *head, __u64 task)
{
	struct thread_key key = { .process = head->target.process, .tid = head->tid };
	struct thread_clock *clock = bpf_map_lookup_elem(&threads, &key);
	struct event *former;

	if (clock && clock->task == task)
		return clock;
	bpf_map_update_elem(&threads, &key, &fresh_clock, BPF_NOEXIST);
	clock = bpf_map_lookup_elem(&threads, &key);
	former = bpf_map_lookup_elem(&identities, &task);
	/* In another process, that was a thread whose end went unseen, and whose task is reused. */
	if (clock && former && former->pid == head->pid)
		change_clocks(former, clock, task);
	if (!clock || bpf_map_update_elem(&identities, &task, head, BPF_ANY)) {
		atomic_add(&untracked_changes, 1);
		return NULL;
	}
	clock->task = task;
	/* The recorder found it in a wait, but may not know the kernel's id for it. */
	if (clock->syscall_id && !clock->slot)
		clock->slot = BPF_CORE_READ((struct task_struct *)task, pid);
	return clock;
}

/* Fills in head. Returns NULL for a bystander, and for a leader whose tid an exec has taken. */
static __noinline struct thread_clock *clock_of_exiting(struct event *head, __u64 task)
{
	const struct event *identity = bpf_map_lookup_elem(&identities, &task);
	struct thread_clock *clock = identity ? find_clock(identity) : NULL;

	if (!clock || clock->task != task)
		return NULL;
	head->pid = identity->pid;
	head->tid = identity->tid;
	head->target = identity->target;
	return clock;
}

static __always_inline void take_name(struct thread_clock *clock, struct task_struct *task)
{
	bpf_core_read(clock->name, sizeof(clock->name), &task->comm);
}
