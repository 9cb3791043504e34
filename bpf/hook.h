/*
 * A hook is a program that the kernel runs for every task on the host, as at each system call or
 * switch. This times some of its runs, for the governor, and tells whom they delay.
 */
#pragma once

#include "shared.h"

/* Reading the clock would be most of the cost. A prime does not keep step with a program's loop. */
#define RUNS_PER_TIMED 61
/* A longer run met an interrupt, or took a stack, which is timed by itself. */
#define MAX_RUN_NS 4000

/* A call would be much of a short run's cost, so this is inline. Only the verifier expects NULL. */
static __always_inline struct tally *hook_begin(void)
{
	struct tally *tally = bpf_map_lookup_elem(&tallies, &(__u32){ 0 });

	if (tally && ++tally->untimed_runs >= RUNS_PER_TIMED) {
		tally->untimed_runs = 0;
		tally->run_began_ns = bpf_ktime_get_ns();
	}
	return tally;
}

/* The time between the two readings here is that of the clock itself. */
__noinline int hook_count_run(__u64 began_ns, bool is_for_target)
{
	__u64 ended_ns = bpf_ktime_get_ns();
	__s64 run_ns = (__s64)(2 * ended_ns - began_ns - bpf_ktime_get_ns());
	__u32 pid = task_pid(bpf_get_current_task_btf());
	__u64 all_ns;

	run_ns = run_ns < MAX_RUN_NS ? run_ns : MAX_RUN_NS;
	all_ns = RUNS_PER_TIMED * ((run_ns > 0 ? run_ns : 0) + host.hook_ns);
	if (is_for_target || bpf_map_lookup_elem(&shared_targets, &pid))
		tally_add(cost_ns, all_ns);
	else if (pid != host.recorder_pid)
		tally_add(bystanders_ns, all_ns);
	return 0;
}

static __always_inline void hook_end(struct tally *tally, bool is_for_target)
{
	__u64 began_ns = tally->run_began_ns;

	if (!began_ns)
		return;
	tally->run_began_ns = 0;
	hook_count_run(began_ns, is_for_target);
}

/* The body follows. It returns true if it has worked for a target other than the current task. */
#define HOOK(section, name, context_type, context)                     \
	static __always_inline bool name##_body(context_type context); \
	SEC(section) int name(context_type context)                    \
	{                                                              \
		struct tally *tally = hook_begin();                    \
                                                                       \
		if (tally)                                             \
			hook_end(tally, name##_body(context));         \
		return 0;                                              \
	}                                                              \
	static __always_inline bool name##_body(context_type context)
