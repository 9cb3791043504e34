/*
 * Each target thread's time, split by state. Hooks the scheduler's tracepoints (the programs on_*),
 * or its functions with kprobes (at_*), and the exit of every system call. Keeps a thread_clock for
 * each thread in `threads`, which the recorder reads. Sends EVENT_STATE for each interval that the
 * quota allows, and EVENT_WAIT with the stack of a wait (see waits.h). Most of the hooks come off
 * while the source rests (see rests.h).
 */
#include "rests.h"
#include "wakers.h"

/* For each CPU, the kernel's id of the task that on_switch last saw get it. */
MAP(incoming, PERCPU_ARRAY, 0, __u32, __u32, 1);

const volatile bool has_on_scheduled = false;

__u64 unseen_departures;

static __always_inline struct thread_clock *any_clock_of(struct event *head,
							 struct task_struct *task)
{
	if (!active)
		return NULL;
	if (task->flags & PF_EXITING)
		return clock_of_exiting(head, (__u64)task);
	return event_identify(head, task) ? claim_clock(head, (__u64)task) : NULL;
}

static __always_inline struct thread_clock *clock_of(struct event *head, struct task_struct *task)
{
	struct thread_clock *clock = any_clock_of(head, task);

	return clock && !clock->is_resting ? clock : NULL;
}

/* The source never rests where it uses kprobes. */
static __always_inline struct thread_clock *clock_of_probed(struct event *head,
							    struct task_struct *task)
{
	if (!active)
		return NULL;
	if (BPF_CORE_READ(task, flags) & PF_EXITING)
		return clock_of_exiting(head, (__u64)task);
	return event_identify_probed(head, task) ? claim_clock(head, (__u64)task) : NULL;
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
	clock->arrivals++;
	clock->handovers += party == PARTY_TARGET;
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
	return pid == host.recorder_pid ? PARTY_RECORDER : PARTY_BYSTANDER;
}

/* Whom a thread has had to wait for, by the task that gives it the CPU. */
static __always_inline enum wait_party party_on_cpu(struct task_struct *prev, bool is_target)
{
	/* The verifier would not pass a pointer, so it is copied into a number. */
	return party_of_task(read_kernel_word(&prev), is_target);
}

/* Returns whether the task is a target's. */
static __always_inline bool switch_to(struct task_struct *task, __u64 time_ns,
				      struct task_struct *prev, bool is_prev_target)
{
	__u32 *reported = bpf_map_lookup_elem(&incoming, &(__u32){ 0 });
	struct event head = { time_ns };
	struct thread_clock *clock = clock_of(&head, task);

	if (!reported)
		return false;
	*reported = task->pid;
	if (!clock)
		return false;
	/* Its wake-up went unseen, and run_delay lacks this wait until on_scheduled runs. */
	if (is_asleep(clock) && has_on_scheduled) {
		*reported = 0;
		return true;
	}
	if (is_asleep(clock) && clock->last_cpu)
		atomic_add(&reconstructed_turns, 1);
	get_cpu(&head, clock, task, party_on_cpu(prev, is_prev_target));
	return true;
}

HOOK("tp_btf/sched_switch", on_switch, __u64 *, args)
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
	return switch_to((void *)args[2], head.time_ns, prev, clock != NULL);
}

/* From Linux 6.16. This runs in the task that has got the CPU, so it sees what on_switch missed. */
HOOK("tp_btf/sched_exit_tp", on_scheduled, void *, context)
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
	struct task_struct *task = (void *)args[0];
	struct thread_clock *clock;
	struct event head = {};
	struct tally *tally;

	if (is_resting && !*sleeper_slot(task))
		return 0;
	tally = hook_begin();
	if (!tally)
		return 0;
	clock = any_clock_of(&head, task);
	if (clock)
		note_waker(clock, task, args);
	if (clock && clock->is_resting)
		rest_end_wait(&head, clock, task);
	hook_end(tally, false);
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

HOOK("tp_btf/sched_wakeup", on_wakeup, __u64 *, args)
{
	struct event head = {};

	return wake(&head, clock_of(&head, (void *)args[0]));
}

SEC("tp_btf/sched_wakeup_new")
int on_wakeup_new(__u64 *args)
{
	struct event head = {};
	struct thread_clock *clock = clock_of(&head, (void *)args[0]);

	wake_new(&head, clock);
	if (clock && is_resting)
		rest_begin(clock, (void *)args[0]);
	return 0;
}

/* A wait's reason is read here, as the thread's memory is out of reach in finish_task_switch. */
HOOK("kprobe", at_schedule, struct registers *, regs)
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

HOOK("kprobe", at_finish_task_switch, struct registers *, regs)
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

HOOK("kprobe", at_try_to_wake_up, struct registers *, regs)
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

HOOK("kprobe", at_ttwu_do_activate, struct registers *, regs)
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
	struct task_struct *task = (void *)args[0];
	struct event head = {};
	struct thread_clock *clock = any_clock_of(&head, task);

	if (clock && clock->is_resting && (int)args[1] != task->pid)
		rest_begin(clock, task);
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

	if (clock && clock->is_resting)
		rest_exit(&head, clock, task);
	else if (clock && clock->state == THREAD_RUNNING)
		change_state(&head, clock, IS_CUT, THREAD_RUNNING);
	return 0;
}

HOOK("raw_tp/sys_exit", on_return, void *, context)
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

/* The recorder runs this over the host's tasks as a rest begins and ends, and at each flush in it.
 */
SEC("iter/task")
int visit_task(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct thread_clock *clock;
	struct event head = {};

	if (!task || task->flags & PF_EXITING)
		return 0;
	clock = any_clock_of(&head, task);
	if (!clock || clock->state == SCHED_EXITED)
		return 0;
	if (clock->is_resting)
		rest_catch_up(&head, clock, task);
	if (is_resting && !clock->is_resting)
		rest_begin(clock, task);
	else if (!is_resting && clock->is_resting)
		rest_end(clock, task);
	return 0;
}
