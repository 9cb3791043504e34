#include "sweep/reaper.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/proc.h"
#include "base/util.h"

/* Children outlive an exec, as in `server & exec opscope sweep`, and pid 1 adopts every orphan. */
static bool may_have_other_children(void)
{
	return getpid() == 1 ||
	       waitid(P_ALL, 0, &(siginfo_t){}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

__attribute__((noreturn)) static void end_with(int status)
{
	if (WIFEXITED(status))
		_exit(WEXITSTATUS(status));
	sigprocmask(SIG_SETMASK, &(sigset_t){}, NULL);
	raise(WTERMSIG(status));
	/* The first process of a container is immune to its own signals. */
	_exit(128 + WTERMSIG(status));
}

/* The signals, which include SIGCHLD, must be blocked. */
__attribute__((noreturn)) static void relay_signals(pid_t child, const sigset_t *signals)
{
	for (;;) {
		int number = sigwaitinfo(signals, NULL), status;

		if (number > 0 && number != SIGCHLD)
			kill(child, number);
		for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
			if (ended == child)
				end_with(status);
		}
	}
}

static int continue_in_child(struct error *err)
{
	static const int numbers[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	pid_t parent = getpid(), child;
	sigset_t signals, blocked;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		sigaddset(&signals, numbers[i]);
	/* If our parent left it ignored, the kernel would discard the child's status. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, &blocked);
	child = fork();
	if (child > 0)
		relay_signals(child, &signals);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	if (child < 0)
		return error_set(err, -EAGAIN, "cannot start a process: %m; raise `ulimit -u`");
	/* SIGKILL cannot be passed on, so the kernel sends it when the parent dies. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		raise(SIGKILL);
	return 0;
}

int reaper_start(struct error *err)
{
	int result = may_have_other_children() ? continue_in_child(err) : 0;

	if (!result)
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	return result;
}

void reaper_kill_orphans(void)
{
	char list[4096];

	while (proc_read(list, sizeof(list), "/proc/self/task/%d/children", getpid()) > 0) {
		pid_t orphan = (pid_t)strtol(list, NULL, 10);

		kill(orphan, SIGKILL);
		waitpid(orphan, NULL, __WALL);
	}
}
