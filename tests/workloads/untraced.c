/* Each mode succeeds only if the program is not being traced with ptrace as it runs. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "workload.h"

#define WAIT_MS 200

/* SIGCHLD is ignored by default. A traced process is sent it anyway, which interrupts a wait. */
static void start_short_child(void)
{
	if (fork() == 0) {
		execlp("sleep", "sleep", "0.02", NULL);
		_exit(127);
	}
}

static int epoll_times_out(void)
{
	struct epoll_event event;

	start_short_child();
	return epoll_wait(epoll_create1(0), &event, 1, WAIT_MS) == 0;
}

static int child_can_attach(void)
{
	int status = 0;
	pid_t child = fork();

	if (child == 0)
		_exit(ptrace(PTRACE_SEIZE, getppid(), 0, 0) != 0);
	return waitpid(child, &status, 0) == child && status == 0;
}

static int has_no_tracer(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	int is_found = 0;

	while (status && fgets(line, sizeof(line), status))
		is_found |= strcmp(line, "TracerPid:\t0\n") == 0;
	if (status)
		fclose(status);
	return is_found;
}

int main(int argc, char **argv)
{
	if (is_mode(argc, argv, "epoll"))
		return !epoll_times_out();
	if (is_mode(argc, argv, "traceme"))
		return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0;
	if (is_mode(argc, argv, "attach"))
		return !child_can_attach();
	return !has_no_tracer();
}
