#include "base/spawn.h"

#include "base/util.h"

pid_t spawn_with_socket(int type, int *socket, struct error *err)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0)
		return error_set(err, -errno, "cannot make a socket: %m; raise `ulimit -n`");
	pid = fork();
	if (pid < 0)
		pid = error_set(err, -EAGAIN, "cannot start a process: %m; raise `ulimit -u`");
	else
		*socket = fd_take(&ends[pid == 0 ? 1 : 0]);
	fd_cleanup(&ends[0]);
	fd_cleanup(&ends[1]);
	return pid;
}
