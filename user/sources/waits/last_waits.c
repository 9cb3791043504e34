#include "sources/waits/last_waits.h"

#include "sources/waits/clients.h"
#include "stacks/unwind/stack_reader.h"
#include "stacks/unwind/unwinder.h"

/* The copying makes the recording longer, and the unwinding can have many files to read. */
#define MAX_COPYING_NS (200 * NS_PER_MS)
#define MAX_COPIED_BYTES (64 << 20)
#define MAX_UNWINDING_NS (5 * NS_PER_S)
#define MAX_LATER_LOOKS 6
#define LATER_LOOK_US 3000 /* for a thread that a timer woke to get a CPU, and wait again */
#define TOO_MANY "there were too many to read"

void last_waits_load(struct last_waits *waits, struct source *source)
{
	snapshots_open(&waits->snapshots, &source->context->features, source_kernel_types(source),
		       &waits->failure);
}

struct allowance {
	uint64_t until_ns;
	uint64_t copied_bytes;
};

/* Returns false if the allowance ran out. */
static bool copy_threads(struct last_waits *waits, const struct source *source,
			 bool wants_main_threads, struct allowance *allowance)
{
	scoped(stack_reader) struct stack_reader reader = {};

	vec_for_each(copy, &waits->copies) {
		const struct thread_snapshot *thread = &copy->thread;
		struct process *process = table_find(&source->context->processes, &thread->id.pid);

		if (thread->state != THREAD_BLOCKED || !thread->has_user_stack ||
		    (thread->id.tid == thread->id.pid) != wants_main_threads)
			continue;
		if (now_ns() > allowance->until_ns || allowance->copied_bytes > MAX_COPIED_BYTES)
			return false;
		if (reader.space != &process->space) {
			stack_reader_cleanup(&reader);
			stack_reader_open(&reader, &process->space);
		}
		copy->stack = stack_reader_copy(&reader, thread);
		copy->stack->head.target.space = process->space.id;
		allowance->copied_bytes += copy->stack->head.size_bytes;
	}
	return true;
}

void last_waits_copy(struct last_waits *waits, struct source *source)
{
	struct allowance allowance = { now_ns() + MAX_COPYING_NS };

	if (!waits->snapshots.bpf)
		return;
	table_for_each(const struct process, process, &source->context->processes) {
		if (!process->is_stand_in && !process->is_execing &&
		    snapshots_add_process(&waits->snapshots, process->pid))
			*table_get(&waits->pids, &process->id, pid_t) = process->pid;
	}
	if (!table_count(&waits->pids))
		return;
	waits->copies = snapshots_list(&waits->snapshots);
	if (!copy_threads(waits, source, true, &allowance) ||
	    !copy_threads(waits, source, false, &allowance))
		source_caveat(source, CAVEAT_UNREAD_BLOCKED_THREADS, .message = TOO_MANY);
}

/* The thread's time on a CPU shows that it has not run since before the copy was made. */
static const struct thread_copy *copy_of(const struct last_waits *waits,
					 const struct thread_key *key,
					 const struct thread_clock *clock)
{
	const pid_t *pid = table_find(&waits->pids, &key->process);
	const struct thread_copy *copy =
		pid ? thread_copies_find(&waits->copies, (struct thread_id){ *pid, key->tid })
		    : NULL;

	return copy && copy->stack && copy->thread.runtime_ns == clock->runtime_ns ? copy : NULL;
}

static bool is_futex_call(int64_t number)
{
	return number == __NR_futex || number == __NR_restart_syscall;
}

struct last_wait last_waits_find(struct last_waits *waits, struct source *source,
				 const struct thread_key *key, const struct thread_clock *clock)
{
	const struct table *processes = &source->context->processes;
	const struct thread_copy *copy = copy_of(waits, key, clock);
	struct process *process = copy ? table_find(processes, &copy->thread.id.pid) : NULL;
	uint64_t start_ns = now_ns();
	struct last_wait wait = {};

	if (!waits->snapshots.bpf)
		source_caveat(source, CAVEAT_UNREAD_BLOCKED_THREADS,
			      .message = waits->failure.text);
	if (!process || process->space.id != copy->stack->head.target.space)
		return wait;
	if (waits->unwinding_ns > MAX_UNWINDING_NS && key->tid != copy->thread.id.pid) {
		source_caveat(source, CAVEAT_UNREAD_BLOCKED_THREADS, .message = TOO_MANY);
		return wait;
	}
	wait.stack = unwinder_stack(&process->space, copy->stack);
	wait.space = process->space.id;
	if (clock->reason == WAIT_LOCK && is_futex_call(syscall_number(&copy->thread.regs))) {
		wait.futex = syscall_argument(&copy->thread.regs, 0);
		wait.has_timeout = syscall_argument(&copy->thread.regs, 3);
	}
	if (clients_are_awaited(&waits->snapshots, &copy->thread, processes))
		wait.party = PARTY_CLIENT;
	waits->unwinding_ns += now_ns() - start_ns;
	return wait;
}

bool last_waits_serves_now(struct last_waits *waits, struct source *source,
			   const struct thread_key *key)
{
	const pid_t *pid = table_find(&waits->pids, &key->process);
	const struct thread_copy *copy;

	if (!pid)
		return false;
	for (;; waits->later_looks++) {
		copy = thread_copies_find(&waits->later, (struct thread_id){ *pid, key->tid });
		if (copy && copy->thread.state == THREAD_BLOCKED)
			return clients_are_awaited(&waits->snapshots, &copy->thread,
						   &source->context->processes);
		if (waits->later_looks == MAX_LATER_LOOKS || (waits->later_looks && !copy))
			return false;
		usleep(LATER_LOOK_US);
		thread_copies_cleanup(&waits->later);
		waits->later = snapshots_list(&waits->snapshots);
	}
}

void last_waits_cleanup(struct last_waits *waits)
{
	snapshots_cleanup(&waits->snapshots);
	thread_copies_cleanup(&waits->copies);
	thread_copies_cleanup(&waits->later);
	table_clear(&waits->pids);
}
