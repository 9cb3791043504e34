/*
 * Threads' registers and stacks, taken from outside. No thread is stopped or signalled, so a stack
 * is trusted only if its thread has stayed off the CPUs from before the copy until after it.
 */
#pragma once

#include "host/features.h"
#include "host/kernel_types.h"
#include "stacks/unwind/space.h"
#include "thread_snapshot.h"
#include "thread_state.h"

/* Zeroed, it is closed. */
struct snapshots {
	struct snapshot_bpf *bpf;
	struct table served; /* its keys are struct served_socket */
	bool has_listed_sockets;
};

int snapshots_open(struct snapshots *snapshots, const struct features *features,
		   struct kernel_types *types, struct error *err);
void snapshots_cleanup(struct snapshots *snapshots);

/* The other functions see only the processes that have been added. Returns false if it is full. */
bool snapshots_add_process(struct snapshots *snapshots, pid_t pid);

struct thread_copy {
	struct thread_snapshot thread;
	struct stack_event *stack; /* for unwinder_stack(), or NULL if it has not been copied */
	bool holds_gil;
	bool has_run; /* since it was listed, so that the copy may be torn */
};

typedef vec(struct thread_copy) thread_copy_vec;

/* Sorted by pid and tid, and with no stacks yet. */
thread_copy_vec snapshots_list(struct snapshots *snapshots);
/* Call it after the copying, to set has_run. */
void snapshots_recheck(struct snapshots *snapshots, thread_copy_vec *copies);

/* NULL if it is not among them. */
struct thread_copy *thread_copies_find(const thread_copy_vec *copies, struct thread_id id);
void thread_copies_cleanup(thread_copy_vec *copies);

/* Whether the descriptor is a socket that listens or was accepted. */
bool snapshots_is_served(struct snapshots *snapshots, pid_t pid, int fd);

struct bpf_link;

/* Runs any BPF iterator to its end, and returns what it wrote. The caller frees that. */
byte_vec snapshots_iterate(const struct bpf_link *link);
