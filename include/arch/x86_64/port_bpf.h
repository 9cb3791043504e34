/* x86-64's side of arch/tracing.h. A frame is the address of the pushed return address. */
#pragma once

struct thread_struct {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___port {
	struct thread_struct thread;
} __attribute__((preserve_access_index));

ARCH_INLINE __u64 frame_at_entry(__u64 sp)
{
	return sp;
}

ARCH_INLINE __u64 frame_at_exit(__u64 sp)
{
	return sp;
}

ARCH_INLINE __u64 frame_return_address(__u64 frame)
{
	return read_word(frame);
}

ARCH_INLINE __u64 frame_caller_sp(__u64 frame)
{
	return frame + 8;
}

ARCH_INLINE __u64 thread_pointer(struct task_struct *task)
{
	return ((struct task_struct___port *)task)->thread.fsbase;
}

/* x86 never moves a store before earlier loads and stores. */
ARCH_INLINE void lock_release(__u64 *lock)
{
	*(volatile __u64 *)lock = 0;
}
