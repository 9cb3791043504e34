/*
 * What only the BPF programs need of the architecture. NAME/port_bpf.h has the definitions, and
 * arch/abi.h the checklist for a port.
 *
 * A frame is a number that tells a thread's open calls apart. It is the same at a call's entry and
 * at its exit, and is never 0. It is lower than the frame of the call's caller, and no lower than
 * the stack pointer at any time within the call. A tail call has the frame of the call that made
 * it.
 */
#pragma once

#include <bpf/bpf_helpers.h>

#include "arch/abi.h"

struct task_struct;

/* A word of the current process's memory, or 0 if it cannot be read. */
ARCH_INLINE __u64 read_word(__u64 address)
{
	__u64 value;

	bpf_probe_read_user(&value, sizeof(value), (void *)address); /* zeroes it on failure */
	return value;
}

/* From the stack pointer as it is at a function's first instruction, or at its return. */
ARCH_INLINE __u64 frame_at_entry(__u64 sp);
ARCH_INLINE __u64 frame_at_exit(__u64 sp);

/* Where the call returns to. It holds from entry to exit, and later calls soon overwrite it. */
ARCH_INLINE __u64 frame_return_address(__u64 frame);

/* The caller's stack pointer. The arguments that found no register lie there, a word each. */
ARCH_INLINE __u64 frame_caller_sp(__u64 frame);

/* The base of the task's thread-local storage, which is also pthread_self() in either libc. */
ARCH_INLINE __u64 thread_pointer(struct task_struct *task);

/* Clears a lock word, so that other CPUs see every earlier store first. */
ARCH_INLINE void lock_release(__u64 *lock);

#include "port_bpf.h"
