/* reuse-pid PID COMMAND...: runs each shell command in turn, under that same pid. */
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

int main(int argc, char **argv)
{
	pid_t pid = (pid_t)argument(argc, argv, 1, 0);
	struct clone_args options = { .exit_signal = SIGCHLD,
				      .set_tid = (uintptr_t)&pid,
				      .set_tid_size = 1 };
	int status = 0;

	for (int i = 2; i < argc && !status; i++) {
		if (syscall(SYS_clone3, &options, sizeof(options)) == 0)
			_exit(execl("/bin/sh", "sh", "-c", argv[i], NULL));
		if (waitpid(pid, &status, 0) < 0)
			return 1;
	}
	return status != 0;
}
