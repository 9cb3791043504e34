#include "record/hold.h"

#include <elf.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/proc.h"

#define WATCH_NS NS_PER_S
/* musl's loader is its libc too, so its system calls never come from anywhere else. */
#define MAX_LOADER_STOPS 4096
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)

struct tracer {
	struct hold *hold;
	int child_signals;
	uint64_t deadline_ns;
	uint64_t loader_entry;
	uint64_t loader_start;
	uint64_t loader_end;
	unsigned int stops;
	bool is_mapping_code;
};

/* Returns false if the hold is to end first. */
static bool await(const struct tracer *tracer, int fd, int timeout_ms)
{
	struct pollfd fds[] = { { fd, POLLIN }, { tracer->hold->stop, POLLIN } };

	return poll(fds, 2, timeout_ms) > 0 && !fds[1].revents;
}

/*
 * Returns the stop's code, or 0 to end. The stop is left unconsumed: the kernel then still
 * delivers its signal if the tracer dies.
 */
static int next_stop(const struct tracer *tracer)
{
	for (;;) {
		int64_t left_ns = (int64_t)(tracer->deadline_ns + tracer->hold->held_ns - now_ns());
		bool is_loading = tracer->hold->state == HOLD_LOADING || !tracer->loader_entry;
		struct signalfd_siginfo ignored;
		siginfo_t info = {};

		if (waitid(P_PID, tracer->hold->pid, &info, WEXITED | WNOWAIT | WNOHANG) != 0)
			return 0;
		if (info.si_pid)
			return info.si_code == CLD_TRAPPED ? info.si_status : 0;
		if ((!is_loading && left_ns <= 0) ||
		    !await(tracer, tracer->child_signals,
			   is_loading ? -1 : (int)(left_ns / NS_PER_MS)) ||
		    read(tracer->child_signals, &ignored, sizeof(ignored)) < 0)
			return 0;
	}
}

static bool let_recorder_catch_up(const struct tracer *tracer)
{
	eventfd_t ignored;

	eventfd_write(tracer->hold->requests, 1);
	return await(tracer, tracer->hold->resumed, -1) &&
	       eventfd_read(tracer->hold->resumed, &ignored) == 0;
}

static struct __ptrace_syscall_info read_syscall(pid_t pid)
{
	struct __ptrace_syscall_info info = {};

	ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(info), &info);
	return info;
}

static bool has_loader(pid_t pid)
{
	Elf64_auxv_t entries[64] = {};

	proc_read((char *)entries, sizeof(entries), "/proc/%d/auxv", pid);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		if (entries[i].a_type == AT_BASE)
			return entries[i].a_un.a_val != 0;
	}
	return false;
}

static void find_loader(void *context, const struct proc_mapping *mapping)
{
	struct tracer *tracer = context;

	if (tracer->loader_entry >= mapping->start && tracer->loader_entry < mapping->end) {
		tracer->loader_start = mapping->start;
		tracer->loader_end = mapping->end;
	}
}

static bool on_exec(struct tracer *tracer)
{
	struct hold *hold = tracer->hold;

	hold->state = has_loader(hold->pid) ? HOLD_LOADING : HOLD_WATCHING;
	tracer->stops = 0;
	tracer->loader_entry = read_syscall(hold->pid).instruction_pointer;
	proc_each_code_mapping(hold->pid, find_loader, tracer);
	return let_recorder_catch_up(tracer);
}

static bool on_syscall(struct tracer *tracer)
{
	struct __ptrace_syscall_info info = read_syscall(tracer->hold->pid);
	bool has_mapped_code = tracer->is_mapping_code;

	tracer->is_mapping_code = info.op == PTRACE_SYSCALL_INFO_ENTRY &&
				  info.entry.nr == SYS_mmap && info.entry.args[2] & PROT_EXEC;
	if (has_mapped_code)
		return let_recorder_catch_up(tracer);
	if (info.instruction_pointer < tracer->loader_start ||
	    info.instruction_pointer > tracer->loader_end || ++tracer->stops > MAX_LOADER_STOPS)
		tracer->hold->state = HOLD_WATCHING;
	return true;
}

/* Any other event is a stop by job control, which the command must be left to obey by itself. */
static bool handle_stop(struct tracer *tracer, int stop)
{
	struct hold *hold = tracer->hold;
	bool is_signal = stop > 0 && stop < NSIG, goes_on = is_signal;
	uint64_t start_ns = now_ns();

	if (stop == EXEC_STOP)
		goes_on = on_exec(tracer);
	else if (stop == SYSCALL_STOP)
		goes_on = on_syscall(tracer);
	hold->held_ns += now_ns() - start_ns;
	return goes_on && (hold->state == HOLD_LOADING || hold->may_exec) &&
	       ptrace(hold->state == HOLD_LOADING ? PTRACE_SYSCALL : PTRACE_CONT, hold->pid, 0,
		      is_signal ? stop : 0) == 0;
}

static void *trace(void *context)
{
	struct tracer tracer = { .hold = context, .deadline_ns = now_ns() + WATCH_NS };
	struct hold *hold = context;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	tracer.child_signals = signalfd(-1, &signals, SFD_CLOEXEC);
	if (ptrace(PTRACE_SEIZE, hold->pid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) == 0)
		hold->state = HOLD_WATCHING;
	sem_post(&hold->started);
	while (hold->state != HOLD_ENDED && handle_stop(&tracer, next_stop(&tracer)))
		;
	hold->state = HOLD_ENDED;
	close(tracer.child_signals);
	return NULL;
}

void hold_start(struct hold *hold, pid_t pid)
{
	*hold = (struct hold){ .pid = pid,
			       .may_exec = true,
			       .requests = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
			       .resumed = eventfd(0, EFD_CLOEXEC),
			       .stop = eventfd(0, EFD_CLOEXEC) };
	sem_init(&hold->started, false, 0);
	if (hold->requests >= 0 && hold->resumed >= 0 && hold->stop >= 0 &&
	    pthread_create(&hold->thread, NULL, trace, hold) == 0)
		sem_wait(&hold->started);
}

bool hold_take_request(struct hold *hold)
{
	eventfd_t ignored;

	return hold->pid && eventfd_read(hold->requests, &ignored) == 0;
}

void hold_resume(struct hold *hold, bool may_exec)
{
	hold->may_exec = may_exec;
	eventfd_write(hold->resumed, 1);
}

void hold_cleanup(struct hold *hold)
{
	if (!hold->pid)
		return;
	eventfd_write(hold->stop, 1);
	if (hold->thread)
		pthread_join(hold->thread, NULL);
	close(hold->requests);
	close(hold->resumed);
	close(hold->stop);
	hold->pid = 0;
}
