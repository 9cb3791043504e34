/* For programs that visit the host's tasks, none of which is the current one. */
#pragma once

#include "shared.h"

#include "thread_state.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct bpf_iter__task_file {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	__u32 fd;
	struct file *file;
};

#pragma clang attribute pop

/* A thread sets its state before it leaves its CPU, and can then go on running after all. */
static __always_inline enum thread_state state_of(struct task_struct *task)
{
	if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
		return THREAD_RUNNING;
	if (!task->__state)
		return THREAD_RUNNABLE;
	return task->__state & TASK_STOPPED_OR_TRACED ? THREAD_STOPPED : THREAD_BLOCKED;
}
