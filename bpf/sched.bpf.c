/* The scheduler: each target thread's time, split by state, from tracepoints or from kprobes. */
#include "waits.h"

/* A thread may send 10,000 intervals a second, in bursts of up to 10,000. Totals have them all. */
#define INTERVAL_QUOTA_NS 100000
#define BURST_NS 1000000000
#define TIMED_CHANGES 16 /* a turn has three, so each kind is met */

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SCHED_MAX_THREADS);
	__type(key, struct thread_key);
	__type(value, struct thread_clock);
} threads SEC(".maps");

__u64 omitted_intervals;
__u64 untracked_changes;

/* It is too large for a program's stack. */
struct thread_clock fresh_clock = { .state = SCHED_EXITED };

static __noinline struct thread_clock *find_clock(const struct event *head)
{
	struct thread_key key = { .process = head->target.process, .tid = head->tid };
	struct thread_clock *clock = bpf_map_lookup_elem(&threads, &key);

	if (clock)
		return clock;
	bpf_map_update_elem(&threads, &key, &fresh_clock, BPF_NOEXIST);
	clock = bpf_map_lookup_elem(&threads, &key);
	if (!clock)
		atomic_add(&untracked_changes, 1);
	return clock;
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
	if (!ring_send(head, sizeof(*event), RING_FOR_DETAIL))
		atomic_add(&lost_events, 1);
}

enum change {
	WAKES,
	GETS_CPU,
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
	__u32 place = bpf_get_smp_processor_id() + 1;

	if (change == LEAVES_CPU) {
		clock->switches += next != SCHED_EXITED;
		clock->preemptions += next == THREAD_RUNNABLE;
	} else if (clock->place && clock->place != place) {
		clock->migrations++;
	}
	clock->place = next == SCHED_EXITED ? 0 : place;
}

static __always_inline void end_interval(struct thread_clock *clock, struct state_event *event,
					 __u64 state)
{
	__u64 lasted_ns = event->interval.head.time_ns - clock->since_ns;

	barrier_var(state);
	if (state >= THREAD_STATES || event->interval.head.time_ns <= clock->since_ns)
		return;
	clock->state_ns[state] += lasted_ns;
	event->interval.start_ns = clock->since_ns;
	event->interval.what = state;
	if (state == THREAD_RUNNABLE) {
		count_runqueue_wait(clock, lasted_ns);
	} else if (state == THREAD_BLOCKED) {
		end_wait(clock, lasted_ns);
		event->reason = clock->reason;
		event->waker_process = clock->waker_process;
		event->waker_tid = clock->waker_tid;
	}
}

/*
 * The run queue's lock orders a thread's changes. The state that ends follows from the change
 * where it can, because a state seeded from /proc cannot tell running from runnable.
 */
static __noinline void change_state(const struct event *head, struct thread_clock *clock,
				    enum change change, __u32 next)
{
	struct state_event event = { .interval.head = *head };
	__u64 ended = clock->state;

	if (change == WAKES && ended <= THREAD_RUNNABLE)
		return;
	if (change == LEAVES_CPU && ended != SCHED_EXITED)
		ended = THREAD_RUNNING;
	else if (change == GETS_CPU && ended == THREAD_RUNNING)
		ended = THREAD_RUNNABLE;
	event.interval.head.type = EVENT_STATE;
	event.interval.head.time_ns = head->time_ns ?: bpf_ktime_get_ns();

	__sync_fetch_and_add(&clock->version, 1);
	end_interval(clock, &event, ended);
	if (next == THREAD_BLOCKED)
		totals_of(clock, clock->reason)->count++;
	if (change != WAKES)
		count_switch(clock, change, next);
	clock->since_ns = event.interval.head.time_ns;
	clock->state = next;
	__sync_fetch_and_add(&clock->version, 1);

	if (event.interval.start_ns)
		send_interval(&event, clock);
	/* Reading the clock is a good part of the cost, so only some changes are timed. */
	if (clock->version / 2 % TIMED_CHANGES == 0)
		atomic_add(&cost_ns,
			   TIMED_CHANGES * (bpf_ktime_get_ns() - event.interval.head.time_ns));
}

/* The clock of an exiting thread stops at on_exit, and its last switches must not restart it. */
static __always_inline struct thread_clock *clock_of(struct event *head, struct task_struct *task)
{
	return active && !(task->flags & PF_EXITING) && event_identify(head, task)
		       ? find_clock(head)
		       : NULL;
}

static __always_inline struct thread_clock *clock_of_probed(struct event *head,
							    struct task_struct *task)
{
	return active && event_identify_probed(head, task) &&
			       !(BPF_CORE_READ(task, flags) & PF_EXITING)
		       ? find_clock(head)
		       : NULL;
}

static __always_inline void take_name(struct thread_clock *clock, struct task_struct *task)
{
	bpf_core_read(clock->name, sizeof(clock->name), &task->comm);
}

static __always_inline __u32 state_off_cpu(bool is_runnable, __u32 state)
{
	return is_runnable			? THREAD_RUNNABLE
	       : state & TASK_STOPPED_OR_TRACED ? THREAD_STOPPED
						: THREAD_BLOCKED;
}

/* time_ns is when the last thread left, if that was a target. */
static __always_inline void get_cpu(struct task_struct *task, __u64 time_ns)
{
	struct event head = { time_ns };
	struct thread_clock *clock = clock_of(&head, task);
	struct thread_notes *notes;

	if (!clock)
		return;
	if (!clock->name[0])
		take_name(clock, task);
	change_state(&head, clock, GETS_CPU, THREAD_RUNNING);
	notes = clock->fault_ns ? bpf_task_storage_get(&shared_notes, task, NULL, 0) : NULL;
	if (notes)
		notes->fault_ns += clock->fault_ns;
	clock->fault_ns = 0;
}

/*
 * An interrupt borrows whichever thread is running, which is then not the waker. It has a stack of
 * its own, unless it came from user mode. A program's context is on the stack of what called it.
 */
static __always_inline bool is_acting_for_itself(struct task_struct *task, const void *context)
{
	const struct registers *regs = user_registers(task);
	const void *pointers[] = { context, regs };
	__u64 addresses[2];

	bpf_probe_read_kernel(addresses, sizeof(addresses), pointers);
	return (__s64)regs->call_number >= 0 && addresses[0] > (__u64)task->stack &&
	       addresses[0] < addresses[1];
}

static __always_inline void note_waker(struct thread_clock *clock, const void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event waker = {};

	if (is_acting_for_itself(task, context))
		event_identify(&waker, task);
	clock->waker_process = waker.target.process;
	clock->waker_tid = waker.tid;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1];
	struct event head = {};
	struct thread_clock *clock = clock_of(&head, prev);

	if (clock) {
		__u32 next = state_off_cpu(args[0] & 0xff || !prev->__state, prev->__state);

		if (next == THREAD_BLOCKED)
			begin_wait(clock, prev);
		take_name(clock, prev);
		head.time_ns = bpf_ktime_get_ns();
		change_state(&head, clock, LEAVES_CPU, next);
	}
	get_cpu((void *)args[2], head.time_ns);
	return 0;
}

/* This runs in the waker, and the wake-up itself may run on another CPU. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *args)
{
	struct event head = {};
	struct thread_clock *clock = clock_of(&head, (void *)args[0]);

	if (clock)
		note_waker(clock, args);
	return 0;
}

static __always_inline int wake(const struct event *head, struct thread_clock *clock)
{
	if (clock)
		change_state(head, clock, WAKES, THREAD_RUNNABLE);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *args)
{
	struct event head = {};

	return wake(&head, clock_of(&head, (void *)args[0]));
}

SEC("tp_btf/sched_wakeup_new")
int on_wakeup_new(__u64 *args)
{
	struct event head = {};

	return wake(&head, clock_of(&head, (void *)args[0]));
}

/* By finish_task_switch, the thread that left is no longer current, and its memory is out of reach.
 */
SEC("kprobe")
int at_schedule(struct registers *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = {};
	struct thread_clock *clock = task->__state ? clock_of(&head, task) : NULL;

	if (clock)
		begin_wait(clock, task);
	return 0;
}

/* From Linux 6.12 a thread that has blocked can stay on its run queue for a while. */
static __always_inline bool is_delayed(struct task_struct *task)
{
	return bpf_core_field_exists(task->se.sched_delayed) &&
	       BPF_CORE_READ_BITFIELD_PROBED(task, se.sched_delayed);
}

SEC("kprobe")
int at_finish_task_switch(struct registers *regs)
{
	struct task_struct *prev = (void *)regs->arg0;
	struct event head = {};
	struct thread_clock *clock = clock_of_probed(&head, prev);

	if (clock) {
		take_name(clock, prev);
		change_state(&head, clock, LEAVES_CPU,
			     state_off_cpu(BPF_CORE_READ_BITFIELD_PROBED(prev, on_rq) &&
						   !is_delayed(prev),
					   BPF_CORE_READ(prev, __state)));
	}
	get_cpu(bpf_get_current_task_btf(), 0);
	return 0;
}

SEC("kprobe")
int at_try_to_wake_up(struct registers *regs)
{
	struct task_struct *task = (void *)regs->arg0;
	struct event head = {};
	struct thread_clock *clock = clock_of_probed(&head, task);

	if (!clock || !(BPF_CORE_READ(task, __state) & regs->arg1))
		return 0;
	note_waker(clock, regs);
	/* One that is still on its run queue is not activated. */
	return wake(&head, is_delayed(task) ? clock : NULL);
}

SEC("kprobe")
int at_ttwu_do_activate(struct registers *regs)
{
	struct event head = {};

	return wake(&head, clock_of_probed(&head, (void *)regs->arg1));
}

SEC("kprobe")
int at_wake_up_new_task(struct registers *regs)
{
	struct event head = {};

	return wake(&head, clock_of_probed(&head, (void *)regs->arg0));
}

/* The recorder attaches this before the program that removes an exiting process's target. */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct event head = {};
	struct thread_clock *clock =
		active && event_identify(&head, task) ? find_clock(&head) : NULL;

	if (clock) {
		take_name(clock, task);
		change_state(&head, clock, LEAVES_CPU, SCHED_EXITED);
	}
	return 0;
}

SEC("raw_tp/sys_exit")
int on_return(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = { .type = EVENT_WAIT };
	struct thread_clock *clock;

	if (!*pending_slot(task->pid) || !active || !event_identify(&head, task))
		return 0;
	clock = bpf_map_lookup_elem(&threads,
				    &(struct thread_key){ head.target.process, head.tid });
	if (clock && clock->pending.count)
		place_wait(&head, task, clock);
	return 0;
}
