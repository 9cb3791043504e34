#include "record/hold_tracer.h"

#include <linux/audit.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "arch/machine.h"
#include "base/proc.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)
#define INTERRUPT_STOP (SIGTRAP | PTRACE_EVENT_STOP << 8)

struct tracer {
	struct hold_queue *queue;
	struct held_thread held;
	pid_t tid;
	bool is_ahead; /* of the exec */
	sem_t *seized;
};

/*
 * Returns the stop's code, or 0 if the thread has ended or the queue is closing. The stop is left
 * unconsumed: the kernel then still delivers its signal when the tracer goes.
 */
static int next_stop(const struct tracer *tracer)
{
	siginfo_t info = {};

	while (waitid(P_PID, tracer->tid, &info, WEXITED | WNOWAIT) != 0) {
		if (errno != EINTR || tracer->queue->is_closing)
			return 0;
	}
	return info.si_code == CLD_TRAPPED ? info.si_status : 0;
}

static bool let_recorder_catch_up(struct tracer *tracer)
{
	return hold_queue_await_turn(tracer->queue, &tracer->held);
}

static struct __ptrace_syscall_info read_syscall(pid_t tid)
{
	struct __ptrace_syscall_info info = {};

	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(info), &info);
	return info;
}

/* All zeros if there is none. Its path is no longer valid. */
static struct proc_mapping code_mapping_at(pid_t tid, uint64_t address)
{
	proc_for_each_code_mapping(mapping, tid) {
		if (address >= mapping->start && address < mapping->end)
			return *mapping;
	}
	return (struct proc_mapping){};
}

static bool run_to_syscall_stop(const struct tracer *tracer)
{
	return ptrace(PTRACE_SYSCALL, tracer->tid, 0, 0) == 0 && next_stop(tracer) == SYSCALL_STOP;
}

/*
 * glibc's loader sets the thread pointer after it has mapped every library, and before it runs any
 * of their code. musl's sets it first, so there only the program and libc are probed in time.
 */
static void follow_loader(struct tracer *tracer, struct proc_mapping loader)
{
	while (run_to_syscall_stop(tracer)) {
		struct __ptrace_syscall_info call = read_syscall(tracer->tid);

		if (call.op != PTRACE_SYSCALL_INFO_ENTRY)
			continue;
		if (call.instruction_pointer < loader.start ||
		    call.instruction_pointer > loader.end ||
		    machine_sets_thread_pointer(call.entry.nr, call.entry.args[0]))
			return;
		if (call.entry.nr == SYS_mmap && call.entry.args[2] & PROT_EXEC &&
		    !(run_to_syscall_stop(tracer) && let_recorder_catch_up(tracer)))
			return;
	}
}

static void follow_exec(struct tracer *tracer)
{
	struct __ptrace_syscall_info start;

	/* If the exec changed the thread's id, ptrace refuses it until this stop is consumed. */
	waitid(P_PID, tracer->tid, &(siginfo_t){}, WSTOPPED | WNOHANG);
	start = read_syscall(tracer->tid);
	tracer->held.is_loading = true;
	if (!let_recorder_catch_up(tracer) || start.arch != ARCH_AUDIT_ID ||
	    !proc_loader_base(tracer->tid))
		return;
	follow_loader(tracer, code_mapping_at(tracer->tid, start.instruction_pointer));
}

/* A thread that is asleep has gone on since it asked, and an interrupt could give it EINTR. */
static bool seize(const struct tracer *tracer)
{
	struct proc_stat stat = {};

	if (!tracer->is_ahead &&
	    !(proc_read_stat((pid_t)tracer->held.request.pid, tracer->tid, &stat) &&
	      stat.state != 'S'))
		return false;
	if (ptrace(PTRACE_SEIZE, tracer->tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) != 0)
		return false;
	return tracer->is_ahead || ptrace(PTRACE_INTERRUPT, tracer->tid, 0, 0) == 0;
}

/* Without the exec's own stop, the thread pointer tells whether the program is still loading. */
static bool is_loading(const struct tracer *tracer, int stop)
{
	return stop == EXEC_STOP ||
	       (stop == INTERRUPT_STOP && tracer->held.request.cause == HOLD_FOR_EXEC &&
		!machine_has_thread_pointer(tracer->tid));
}

static void *trace(void *context)
{
	struct tracer tracer = *(struct tracer *)context;
	uint64_t stopped_ns;
	int stop;

	if (!seize(&tracer)) {
		sem_post(tracer.seized);
		return NULL;
	}
	hold_queue_add(tracer.queue, &tracer.held);
	sem_post(tracer.seized);
	stop = next_stop(&tracer);
	stopped_ns = now_ns();
	if (is_loading(&tracer, stop))
		follow_exec(&tracer);
	else if (stop && !tracer.is_ahead)
		let_recorder_catch_up(&tracer);
	hold_queue_remove(tracer.queue, &tracer.held, stopped_ns);
	return NULL;
}

static void start(struct hold_queue *queue, union hold_request request, bool is_ahead)
{
	sem_t seized;
	struct tracer tracer = { queue, { request }, (pid_t)request.tid, is_ahead, &seized };
	pthread_t thread;

	sem_init(&seized, false, 0);
	if (pthread_create(&thread, NULL, trace, &tracer) != 0)
		return;
	pthread_detach(thread);
	TEMP_FAILURE_RETRY(sem_wait(&seized));
}

void hold_tracer_start_ahead(struct hold_queue *queue, pid_t pid)
{
	start(queue, (union hold_request){ .pid = pid, .tid = pid, .cause = HOLD_FOR_EXEC }, true);
}

void hold_tracer_start(struct hold_queue *queue, union hold_request request)
{
	start(queue, request, false);
}
