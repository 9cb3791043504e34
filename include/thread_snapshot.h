/* What the iterators of bpf/snapshot.bpf.c write. */
#pragma once

#include "arch/abi.h"

struct thread_id {
	__u32 pid;
	__u32 tid;
};

/* The kernel's view of a thread at one moment. */
struct thread_snapshot {
	struct thread_id id;
	__u32 state; /* enum thread_state */
	__u16 has_user_stack;
	__u16 is_in_disk_wait;
	__u64 switches;
	__u64 runtime_ns;
	__u64 thread_pointer;
	__u64 stack_top;
	struct registers regs; /* as it last entered the kernel, so stale while it is on a CPU */
};

/* A socket that listens or was accepted. */
struct served_socket {
	__u32 pid;
	__u32 fd;
};
