#include "record/hold_tracer.h"

#include <linux/audit.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "arch/machine.h"
#include "base/proc.h"

/* A recorder that is busy for longer than this does not keep the thread waiting. */
#define RECORDER_WAIT_MS 2000
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)

struct tracer {
	struct hold_channel *channel;
	pid_t tid;
	int child_signals;
};

/* Returns false after the timeout, or if the hold is being cleaned up. */
static bool await(const struct tracer *tracer, int fd, int timeout_ms)
{
	struct pollfd fds[] = { { fd, POLLIN }, { tracer->channel->stop, POLLIN } };

	return poll(fds, ARRAY_SIZE(fds), timeout_ms) > 0 && !fds[1].revents;
}

/*
 * Returns the stop's code, or 0 if the thread has ended. The stop is left unconsumed: the kernel
 * then still delivers its signal when the tracer goes.
 */
static int next_stop(const struct tracer *tracer)
{
	for (;;) {
		struct signalfd_siginfo ignored;
		siginfo_t info = {};

		if (waitid(P_PID, tracer->tid, &info, WEXITED | WNOWAIT | WNOHANG) != 0)
			return 0;
		if (info.si_pid)
			return info.si_code == CLD_TRAPPED ? info.si_status : 0;
		if (!await(tracer, tracer->child_signals, -1) ||
		    read(tracer->child_signals, &ignored, sizeof(ignored)) < 0)
			return 0;
	}
}

static bool let_recorder_catch_up(const struct tracer *tracer)
{
	struct hold_channel *channel = tracer->channel;
	eventfd_t ignored;

	channel->needs_recorder = true;
	eventfd_write(channel->arrivals, 1);
	if (!await(tracer, channel->resumed, RECORDER_WAIT_MS)) {
		/* Once the recorder has begun, it counts on the thread's staying where it is. */
		if (atomic_exchange(&channel->needs_recorder, false) ||
		    !await(tracer, channel->resumed, -1))
			return false;
	}
	return eventfd_read(channel->resumed, &ignored) == 0;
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
static void follow_loader(const struct tracer *tracer, struct proc_mapping loader)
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

static void follow_exec(const struct tracer *tracer)
{
	struct __ptrace_syscall_info start;

	/* If the exec changed the thread's id, ptrace refuses it until this stop is consumed. */
	waitid(P_PID, tracer->tid, &(siginfo_t){}, WSTOPPED | WNOHANG);
	start = read_syscall(tracer->tid);
	if (!let_recorder_catch_up(tracer) || start.arch != ARCH_AUDIT_ID ||
	    !proc_loader_base(tracer->tid))
		return;
	follow_loader(tracer, code_mapping_at(tracer->tid, start.instruction_pointer));
}

static bool seize(union hold_request request)
{
	pid_t tid = (pid_t)request.tid;

	if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) != 0)
		return false;
	return request.cause == HOLD_FOR_EXEC || ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0;
}

static int open_child_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

void *hold_tracer_run(void *job)
{
	struct hold_job taken = *(struct hold_job *)job;
	scoped(fd) int child_signals = open_child_signals();
	struct tracer tracer = { taken.channel, (pid_t)taken.request.tid, child_signals };
	bool is_seized = child_signals >= 0 && seize(taken.request);
	uint64_t stopped_ns;
	int stop = 0;

	taken.request.stage = HOLD_SEIZED;
	*taken.channel->request = taken.request.bits;
	if (taken.seized)
		sem_post(taken.seized);
	if (is_seized)
		stop = next_stop(&tracer);
	stopped_ns = now_ns();
	if (stop == EXEC_STOP)
		follow_exec(&tracer);
	else if (stop && taken.request.cause == HOLD_FOR_DATA_MAPPING)
		let_recorder_catch_up(&tracer);
	taken.channel->held_ns += now_ns() - stopped_ns;
	*taken.channel->request = 0;
	return NULL;
}
