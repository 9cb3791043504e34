/* The scheduler: each target thread's time, split by state, from BTF tracepoints. */
#include "waits.h"

/* A thread may send 10,000 intervals a second, in bursts of up to 10,000. Totals have them all. */
#define INTERVAL_QUOTA_NS 100000
#define BURST_NS 1000000000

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

static __always_inline struct thread_clock *find_clock(const struct event *head)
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

static __always_inline void send_interval(struct interval_event *event, struct thread_clock *clock)
{
	if (clock->quota_ns < event->head.time_ns)
		clock->quota_ns = event->head.time_ns;
	if (clock->quota_ns > event->head.time_ns + BURST_NS) {
		atomic_add(&omitted_intervals, 1);
		return;
	}
	clock->quota_ns += INTERVAL_QUOTA_NS;
	if (!ring_send(&event->head, sizeof(*event), RING_FOR_DETAIL))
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

/*
 * The run queue's lock orders a thread's changes. The state that ends follows from the change
 * where it can, because a state seeded from /proc cannot tell running from runnable.
 */
static __noinline void change_state(struct task_struct *task, enum change change, __u32 next)
{
	struct interval_event event = { .head.type = EVENT_STATE };
	struct thread_clock *clock;
	__u64 ended;

	if (!event_identify(&event.head, task))
		return;
	event.head.time_ns = bpf_ktime_get_ns();
	clock = find_clock(&event.head);
	if (!clock)
		return;
	ended = clock->state;
	if (change == WAKES && ended <= THREAD_RUNNABLE)
		return;
	if (change == LEAVES_CPU && ended != SCHED_EXITED)
		ended = THREAD_RUNNING;
	else if (change == GETS_CPU && ended == THREAD_RUNNING)
		ended = THREAD_RUNNABLE;

	__sync_fetch_and_add(&clock->version, 1);
	barrier_var(ended);
	if (ended < THREAD_STATES && event.head.time_ns > clock->since_ns) {
		clock->state_ns[ended] += event.head.time_ns - clock->since_ns;
		event.start_ns = clock->since_ns;
		event.what = ended;
		if (ended == THREAD_RUNNABLE)
			count_runqueue_wait(clock, event.head.time_ns - clock->since_ns);
		else if (ended == THREAD_BLOCKED)
			end_wait(clock, task, event.head.time_ns - clock->since_ns);
	}
	if (next == THREAD_BLOCKED) {
		clock->reason = reason_of_wait(task);
		totals_of(clock, clock->reason)->count++;
	}
	if (change != WAKES)
		count_switch(clock, change, next);
	clock->since_ns = event.head.time_ns;
	clock->state = next;
	bpf_probe_read_kernel(clock->name, sizeof(clock->name), task->comm);
	__sync_fetch_and_add(&clock->version, 1);

	if (event.start_ns)
		send_interval(&event, clock);
	atomic_add(&cost_ns, bpf_ktime_get_ns() - event.head.time_ns);
}

/* The clock of an exiting thread stops at on_exit, and its last switches must not restart it. */
static __always_inline bool is_followed(struct task_struct *task)
{
	return active && !(task->flags & PF_EXITING);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1], *next = (void *)args[2];
	bool preempted = args[0] & 0xff;
	__u32 state = prev->__state;

	if (is_followed(prev))
		change_state(prev, LEAVES_CPU,
			     preempted || !state	      ? THREAD_RUNNABLE
			     : state & TASK_STOPPED_OR_TRACED ? THREAD_STOPPED
							      : THREAD_BLOCKED);
	if (is_followed(next))
		change_state(next, GETS_CPU, THREAD_RUNNING);
	return 0;
}

static __always_inline int wake(struct task_struct *task)
{
	if (is_followed(task))
		change_state(task, WAKES, THREAD_RUNNABLE);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *args)
{
	return wake((void *)args[0]);
}

SEC("tp_btf/sched_wakeup_new")
int on_wakeup_new(__u64 *args)
{
	return wake((void *)args[0]);
}

/* The recorder attaches this before the program that removes an exiting process's target. */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	if (active)
		change_state((void *)args[0], LEAVES_CPU, SCHED_EXITED);
	return 0;
}

SEC("raw_tp/sys_exit")
int on_return(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = { .type = EVENT_WAIT };
	struct thread_clock *clock;

	if (!*pending_slot(task) || !active || !event_identify(&head, task))
		return 0;
	clock = bpf_map_lookup_elem(&threads,
				    &(struct thread_key){ head.target.process, head.tid });
	if (clock && clock->pending.count)
		place_wait(&head, task, clock);
	return 0;
}
