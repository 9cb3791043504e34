/*
 * Each target thread's time, split by state. Hooks the scheduler's tracepoints (the programs on_*),
 * or its functions with kprobes (at_*), and the exit of every system call. Keeps a thread_clock for
 * each thread in `threads`, which the recorder reads. Sends EVENT_STATE for each interval that the
 * quota allows, and EVENT_WAIT with the stack of a wait (see waits.h).
 */
#include "waits.h"
#include "wakers.h"

/* A thread may send 10,000 intervals a second, in bursts of up to 10,000. Totals have them all. */
#define INTERVAL_QUOTA_NS 100000
#define BURST_NS 1000000000
/* One change in this many is timed. A wait makes 3 changes, so each kind of them gets timed. */
#define TIMED_CHANGES 16

HASH_MAP(threads, struct thread_key, struct thread_clock, SCHED_MAX_THREADS);

/*
 * Each task's ids, by its address. A thread runs on as it exits, after its process has left the
 * targets and even after it has lost its ids.
 */
HASH_MAP(identities, __u64, struct event, SCHED_MAX_THREADS);
/* For each CPU, the kernel's id of the task that on_switch last saw get it. */
MAP(incoming, PERCPU_ARRAY, 0, __u32, __u32, 1);

const volatile bool has_on_scheduled = false;
const volatile __u32 recorder_pid = 0;

__u64 omitted_intervals;
__u64 untracked_changes;
__u64 reconstructed_turns;
__u64 unseen_departures;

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
	KEEPS_CPU, /* it only ends one interval of the timeline, and begins the next */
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

	if (change == LEAVES_CPU && ended != SCHED_EXITED)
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
	/* Reading the clock is a good part of the cost, so only some changes are timed. */
	if (clock->version / 2 % TIMED_CHANGES == 0)
		atomic_add(&cost_ns, TIMED_CHANGES * (bpf_ktime_get_ns() - head->time_ns));
}

static __always_inline bool is_asleep(const struct thread_clock *clock)
{
	return clock->state == THREAD_BLOCKED || clock->state == THREAD_STOPPED;
}

static __always_inline __u64 run_delay_ns(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay)
		       ? BPF_CORE_READ(task, sched_info.run_delay)
		       : 0;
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

	if (!former_clock || former_clock->task != task)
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
	if (clock && former)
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

static __always_inline struct thread_clock *clock_of(struct event *head, struct task_struct *task)
{
	if (!active)
		return NULL;
	if (task->flags & PF_EXITING)
		return clock_of_exiting(head, (__u64)task);
	return event_identify(head, task) ? claim_clock(head, (__u64)task) : NULL;
}

static __always_inline struct thread_clock *clock_of_probed(struct event *head,
							    struct task_struct *task)
{
	if (!active)
		return NULL;
	if (BPF_CORE_READ(task, flags) & PF_EXITING)
		return clock_of_exiting(head, (__u64)task);
	return event_identify_probed(head, task) ? claim_clock(head, (__u64)task) : NULL;
}

static __always_inline void take_name(struct thread_clock *clock, struct task_struct *task)
{
	bpf_core_read(clock->name, sizeof(clock->name), &task->comm);
}

static __always_inline __u32 state_off_cpu(bool is_runnable, __u32 state)
{
	if (state & TASK_DEAD)
		return SCHED_EXITED;
	if (is_runnable)
		return THREAD_RUNNABLE;
	return state & TASK_STOPPED_OR_TRACED ? THREAD_STOPPED : THREAD_BLOCKED;
}

/* The task is leaving its CPU. If its arrival there was not seen, this reconstructs it. */
static __always_inline void check_arrival(struct event *head, struct thread_clock *clock,
					  struct task_struct *task)
{
	/* /proc can show a thread asleep just before it is, so trust only a sleep that was seen. */
	if (clock->state == THREAD_RUNNABLE || (is_asleep(clock) && clock->last_cpu))
		replay_arrival(head, clock, task);
}

static __always_inline void leave_cpu(struct event *head, struct thread_clock *clock,
				      struct task_struct *task, __u32 next)
{
	take_name(clock, task);
	change_state(head, clock, LEAVES_CPU, next);
	clock->runtime_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
	clock->run_delay_ns = run_delay_ns(task);
	if (next == SCHED_EXITED)
		clock->task = 0;
}

static __always_inline void forget_task(struct task_struct *task)
{
	bpf_map_delete_elem(&identities, &(__u64){ (__u64)task });
}

static __always_inline void get_cpu(struct event *head, struct thread_clock *clock,
				    struct task_struct *task, enum wait_party party)
{
	struct thread_notes *notes;

	if (!clock->name[0])
		take_name(clock, task);
	head->time_ns = head->time_ns ?: bpf_ktime_get_ns();
	if (is_asleep(clock))
		replay_wake(head, clock, task);
	else if (clock->state == THREAD_RUNNING && clock->last_cpu)
		atomic_add(&unseen_departures, 1);
	clock->party = party;
	change_state(head, clock, GETS_CPU, THREAD_RUNNING);
	notes = clock->fault_ns ? bpf_task_storage_get(&shared_notes, task, NULL, 0) : NULL;
	if (notes)
		notes->fault_ns += clock->fault_ns;
	clock->fault_ns = 0;
}

/* The clock is the woken task's, and the current task may be its waker. */
static __always_inline void note_waker(struct thread_clock *clock, struct task_struct *woken,
				       const void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sock *socket = clock->awaited.has_fd ? awaited_socket(clock, woken) : NULL;
	struct event waker = {};

	if (task->flags & PF_EXITING)
		clock_of_exiting(&waker, (__u64)task);
	else
		event_identify(&waker, task);
	if (waker.tid && !is_acting_for_itself(task, context) &&
	    !(socket && is_sending_to(task, socket)))
		waker.tid = waker.target.process = 0;
	clock->waker_process = waker.target.process;
	clock->waker_tid = waker.tid;
	clock->party = socket ? party_of(socket) : PARTY_UNKNOWN;
}

/* Global, or the rest of a switch would be verified once for each answer. */
__noinline int party_of_task(__u64 address, bool is_target)
{
	struct task_struct *task = (void *)address;
	__u32 pid;

	if (is_target)
		return PARTY_TARGET;
	pid = BPF_CORE_READ(task, tgid);
	if (!pid)
		return PARTY_NOBODY;
	if (host.pid_namespace)
		pid = id_in_namespace(BPF_CORE_READ(task, group_leader, thread_pid));
	return pid == recorder_pid ? PARTY_RECORDER : PARTY_BYSTANDER;
}

/* Whom a thread has had to wait for, by the task that gives it the CPU. */
static __always_inline enum wait_party party_on_cpu(struct task_struct *prev, bool is_target)
{
	/* The verifier would not pass a pointer, so it is copied into a number. */
	return party_of_task(read_kernel_word(&prev), is_target);
}

static __always_inline void switch_to(struct task_struct *task, __u64 time_ns,
				      struct task_struct *prev, bool is_prev_target)
{
	__u32 *reported = bpf_map_lookup_elem(&incoming, &(__u32){ 0 });
	struct event head = { time_ns };
	struct thread_clock *clock = clock_of(&head, task);

	if (!reported)
		return;
	*reported = task->pid;
	if (!clock)
		return;
	/* Its wake-up went unseen, and run_delay lacks this wait until on_scheduled runs. */
	if (is_asleep(clock) && has_on_scheduled) {
		*reported = 0;
		return;
	}
	if (is_asleep(clock) && clock->last_cpu)
		atomic_add(&reconstructed_turns, 1);
	get_cpu(&head, clock, task, party_on_cpu(prev, is_prev_target));
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *prev = (void *)args[1];
	struct event head = {};
	struct thread_clock *clock = clock_of(&head, prev);
	__u32 next = state_off_cpu(args[0] & 0xff || !prev->__state, prev->__state);

	if (clock) {
		check_arrival(&head, clock, prev);
		if (next == THREAD_BLOCKED)
			begin_wait(clock, prev);
		leave_cpu(&head, clock, prev, next);
	}
	if (next == SCHED_EXITED)
		forget_task(prev);
	switch_to((void *)args[2], head.time_ns, prev, clock != NULL);
	return 0;
}

/* From Linux 6.16. This runs in the task that has got the CPU, so it sees what on_switch missed. */
SEC("tp_btf/sched_exit_tp")
int on_scheduled(void *context)
{
	const __u32 *reported = bpf_map_lookup_elem(&incoming, &(__u32){ 0 });
	struct task_struct *task = bpf_get_current_task_btf();
	struct event head = {};
	struct thread_clock *clock;

	if (!reported || *reported == task->pid)
		return 0;
	clock = clock_of(&head, task);
	if (clock && clock->state != THREAD_RUNNING)
		get_cpu(&head, clock, task, PARTY_UNKNOWN);
	return 0;
}

/* This runs in the waker, and the wake-up itself may run on another CPU. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *args)
{
	struct event head = {};
	struct thread_clock *clock = clock_of(&head, (void *)args[0]);

	if (clock)
		note_waker(clock, (void *)args[0], args);
	return 0;
}

static __always_inline int wake(struct event *head, struct thread_clock *clock)
{
	if (clock && clock->state != THREAD_RUNNING && clock->state != THREAD_RUNNABLE)
		change_state(head, clock, WAKES, THREAD_RUNNABLE);
	return 0;
}

/* The current task has just made the thread. */
static __always_inline int wake_new(struct event *head, struct thread_clock *clock)
{
	struct event parent = {};

	if (!clock)
		return 0;
	wake(head, clock);
	event_identify(&parent, bpf_get_current_task_btf());
	clock->waker_process = parent.target.process;
	clock->waker_tid = parent.tid;
	clock->is_new = true;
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

	return wake_new(&head, clock_of(&head, (void *)args[0]));
}

/* A wait's reason is read here, as the thread's memory is out of reach in finish_task_switch. */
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
	struct task_struct *prev = (void *)function_argument(regs, 0);
	struct event head = {};
	struct thread_clock *clock = clock_of_probed(&head, prev);
	struct task_struct *task = bpf_get_current_task_btf();
	bool is_prev_target = clock != NULL;

	if (clock) {
		bool is_runnable = BPF_CORE_READ_BITFIELD_PROBED(prev, on_rq) && !is_delayed(prev);

		check_arrival(&head, clock, prev);
		leave_cpu(&head, clock, prev,
			  state_off_cpu(is_runnable, BPF_CORE_READ(prev, __state)));
	}
	if (BPF_CORE_READ(prev, __state) & TASK_DEAD)
		forget_task(prev);
	clock = clock_of(&head, task);
	if (clock)
		get_cpu(&head, clock, task, party_on_cpu(prev, is_prev_target));
	return 0;
}

SEC("kprobe")
int at_try_to_wake_up(struct registers *regs)
{
	struct task_struct *task = (void *)function_argument(regs, 0);
	struct event head = {};
	struct thread_clock *clock = clock_of_probed(&head, task);

	if (!clock || !(BPF_CORE_READ(task, __state) & function_argument(regs, 1)))
		return 0;
	note_waker(clock, task, regs);
	/* A task that is still on its run queue will not pass ttwu_do_activate. */
	return wake(&head, is_delayed(task) ? clock : NULL);
}

SEC("kprobe")
int at_ttwu_do_activate(struct registers *regs)
{
	struct event head = {};

	return wake(&head, clock_of_probed(&head, (void *)function_argument(regs, 1)));
}

SEC("kprobe")
int at_wake_up_new_task(struct registers *regs)
{
	struct event head = {};

	return wake_new(&head, clock_of_probed(&head, (void *)function_argument(regs, 0)));
}

/* The exec may have given the thread another tid. */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *args)
{
	struct event head = {};

	clock_of(&head, (void *)args[0]);
	return 0;
}

/*
 * The recorder attaches this before the program that removes an exiting process's target. After
 * that, a thread cannot be given an identity, and its intervals have no place in the timeline.
 */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct event head = {};
	struct thread_clock *clock =
		active && event_identify(&head, task) ? claim_clock(&head, (__u64)task) : NULL;

	if (clock && clock->state == THREAD_RUNNING)
		change_state(&head, clock, KEEPS_CPU, THREAD_RUNNING);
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
	clock = find_clock(&head);
	if (clock && clock->pending.count)
		attribute_wait(&head, task, clock);
	return 0;
}
